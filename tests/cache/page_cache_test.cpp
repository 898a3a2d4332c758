#include "cache/page_cache.h"

#include <random>

#include "tests/support/testing.h"

namespace infer {
namespace {

using Tokens = std::vector<int32_t>;

bool always(const ByKind<size_t>& /*counts*/) { return true; }

TEST(PageCache, GrowsWithUse) {
  PageCache cache({4}, {1000}, always);
  const auto sequence = cache.open({}, 3)->sequence;
  EXPECT_EQ(cache.pages_made()[kFullPages], 1);
  EXPECT_TRUE(cache.grow(sequence, 5));
  EXPECT_EQ(cache.pages_made()[kFullPages], 2);
}

TEST(PageCache, SharesWholePagesAndCopiesTheRest) {
  PageCache cache({4}, {10}, always);
  const auto first = cache.open({}, 7)->sequence;
  cache.append(first, Tokens{1, 2, 3, 4, 5, 6, 7}, {});
  const auto second = cache.open(Tokens{1, 2, 3, 4, 5, 6, 9}, 8);
  EXPECT_EQ(second->sequence->tokens.size(), 6);
  EXPECT_EQ(second->sequence->pages, (std::vector<uint32_t>{0, 2}));
  EXPECT_EQ(second->copies.at(0).from, 1);
  EXPECT_EQ(second->copies.at(0).to, 2);
}

TEST(PageCache, MakesASequenceWaitForRoom) {
  PageCache cache({4}, {3}, always);
  const auto first = cache.open({}, 8)->sequence;
  EXPECT_FALSE(cache.open({}, 5));
  EXPECT_FALSE(cache.open({}, 4, 1));
  EXPECT_FALSE(cache.grow(first, 13));
  cache.close(first);
  EXPECT_TRUE(cache.open({}, 12));
}

TEST(PageCache, IsFullWhenMemoryIsRefused) {
  size_t refusals = 0;
  PageCache cache({4}, {1000}, [&](const ByKind<size_t>& counts) {
    refusals += counts[kFullPages] > 3 ? 1 : 0;
    return counts[kFullPages] <= 3;
  });
  const auto first = cache.open({}, 4)->sequence;
  for (int step = 0; step < 5; ++step) EXPECT_FALSE(cache.open({}, 12));
  EXPECT_EQ(refusals, 1);
  EXPECT_TRUE(cache.grow(first, 8));
  cache.close(first);
  EXPECT_TRUE(cache.open({}, 12));
}

TEST(PageCache, CountsASharedPageOnce) {
  PageCache cache({4}, {5}, always);
  cache.append(cache.open({}, 9)->sequence, Tokens(9), {});
  EXPECT_TRUE(cache.open(Tokens(8), 9));
  EXPECT_TRUE(cache.open(Tokens(8), 9));
  EXPECT_FALSE(cache.open(Tokens(8), 9));
}

TEST(PageCache, StopsGrowingAtTheWindow) {
  PageCache cache({4, 10, 1}, {1000, 1000}, always);
  const auto sequence = cache.open({}, 2000)->sequence;
  for (int i = 0; i < 2000; ++i) {
    cache.append(sequence, Tokens{i}, {});
    cache.settle(sequence);
  }
  EXPECT_LE(cache.pages_made()[kWindowPages], (10 + CacheShape::kNear) / 4 + 2);
}

TEST(PageCache, ReturnsToACheckpointOrAnEnd) {
  PageCache cache({4, 0, 100, true}, {100, 0, 100}, always);
  const auto first = cache.open({}, 12)->sequence;
  EXPECT_TRUE(cache.add_checkpoint(first, 5));
  cache.append(first, Tokens(12), {});
  cache.settle(first);
  EXPECT_FALSE(cache.add_checkpoint(first, 7));
  cache.close(first);
  for (const auto& [length, reused] : {std::pair{4, 0}, {5, 5}, {11, 5}, {12, 12}, {20, 12}})
    EXPECT_EQ(cache.cached_length(Tokens(length)), reused);
}

/// Plays the backend: each slot, and each state, holds the whole history that was written there.
class Content : public ::testing::TestWithParam<CacheShape> {
 protected:
  static constexpr size_t kPage = 4;
  static constexpr size_t kLongest = 90;
  static constexpr ByKind<size_t> kMost = {70, 55, 14};

  static Tokens history(PageCache::Sequence sequence, size_t length) {
    return {sequence->tokens.data(), sequence->tokens.data() + length};
  }
  Tokens& slot(PageKind kind, PageCache::Sequence s, size_t at) {
    return pages_[kind].at((kind == kFullPages ? s->pages : s->window_pages).at(at / kPage))[at % kPage];
  }
  Tokens& state(uint32_t number) { return pages_[kStates].at(number)[0]; }

  Tokens random_tokens(size_t count) {
    Tokens tokens(count);
    for (int32_t& each : tokens) each = random_() % 40 == 0 ? 1 : 0;
    return tokens;
  }

  void step(PageCache::Sequence sequence, size_t count) {
    const size_t start = sequence->tokens.size();
    PageCache::Undo undo = {random_() % 2 == 0, std::min<size_t>(random_() % count, cache_.spare_states())};
    if (!cache_.can_spare_states(undo.each_of_last)) undo.each_of_last = 0;
    const uint32_t from = cache_.append(sequence, random_tokens(count), undo);
    ASSERT_TRUE(!GetParam().has_states || start == 0 || state(from) == history(sequence, start));
    for (size_t at = start; at < start + count; ++at) {
      slot(kFullPages, sequence, at) = history(sequence, at + 1);
      if (GetParam().window != 0) slot(kWindowPages, sequence, at) = history(sequence, at + 1);
    }
    for (const auto& [length, save] : sequence->snapshots) {
      if (length > start) state(save) = history(sequence, length);
    }
    const size_t kept = undo.all && random_() % 4 == 0 ? start : start + count - random_() % (undo.each_of_last + 1);
    cache_.truncate(sequence, kept);
    ASSERT_EQ(sequence->tokens.size(), kept);
    cache_.settle(sequence);
  }

  bool is_whole(PageCache::Sequence sequence) {
    const size_t size = sequence->tokens.size();
    for (size_t at = 0; at < size; ++at) {
      if (slot(kFullPages, sequence, at) != history(sequence, at + 1)) return false;
      if (size - at < GetParam().window && slot(kWindowPages, sequence, at) != history(sequence, at + 1)) return false;
    }
    return true;
  }

  /// Only pages that were reserved exist.
  bool reserve(const ByKind<size_t>& counts) {
    for (const PageKind kind : kPageKinds) pages_[kind].resize(counts[kind]);
    return true;
  }

  PageCache cache_{GetParam(), kMost, [this](const ByKind<size_t>& counts) { return reserve(counts); }};
  ByKind<std::vector<std::array<Tokens, kPage>>> pages_;
  std::mt19937 random_;
};

TEST_P(Content, IsNeverLostOrMixed) {
  std::vector<PageCache::Sequence> open;
  size_t reused = 0;
  for (int round = 0; round < 3000; ++round) {
    const Tokens prefix = random_tokens(random_() % kLongest);
    if (const auto opened = cache_.open(prefix, prefix.size() + 1)) {
      for (const PageCache::Copy& copy : opened->copies)
        pages_[copy.kind].at(copy.to) = pages_[copy.kind].at(copy.from);
      reused += opened->sequence->tokens.size();
      open.push_back(opened->sequence);
    }
    const auto chosen = open.begin() + static_cast<int>(random_() % open.size());
    const size_t count = 1 + random_() % GetParam().step_tokens;
    const size_t size = (*chosen)->tokens.size();
    cache_.add_checkpoint(*chosen, size + random_() % 50);
    if (size >= kLongest || random_() % 20 == 0 || !cache_.grow(*chosen, size + count)) {
      cache_.close(*chosen);
      open.erase(chosen);
    } else {
      ASSERT_NO_FATAL_FAILURE(step(*chosen, count));
    }
    for (const auto sequence : open) ASSERT_TRUE(is_whole(sequence)) << round;
  }
  EXPECT_GT(reused, 300);
}

INSTANTIATE_TEST_SUITE_P(Shapes, Content,
                         ::testing::Values(CacheShape{4, 0, 9}, CacheShape{4, 7, 9}, CacheShape{4, 0, 9, true},
                                           CacheShape{4, 1, 9, true}, CacheShape{4, 10, 9, true}));

}  // namespace
}  // namespace infer
