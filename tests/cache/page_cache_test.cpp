#include <random>

#include "tests/cache/played_cache.h"

namespace infer::test {
namespace {

TEST(PageCache, GrowsWithUse) {
  PlayedCache played({kPage}, room_for(1000));
  const auto sequence = *played.cache.open({}, 3);
  EXPECT_EQ(played.cache.bytes(), kPlayedBytes);
  EXPECT_TRUE(played.cache.grow(sequence, 5));
  EXPECT_EQ(played.cache.bytes(), 2 * kPlayedBytes);
}

TEST(PageCache, SharesWholePagesAndCopiesTheRest) {
  PlayedCache played({kPage}, room_for(10));
  const auto first = *played.cache.open({}, 7);
  played.cache.add_checkpoint(first, 7);
  played.evaluate(first, Tokens{1, 2, 3, 4, 5, 6, 7});
  played.cache.settle(first);
  const auto second = *played.cache.open(Tokens{1, 2, 3, 4, 5, 6, 9}, 8);
  EXPECT_EQ(second->tokens.size(), 6);
  EXPECT_EQ(second->pages, (std::vector<uint32_t>{0, 2}));
  EXPECT_TRUE(played.is_whole(second));
}

TEST(PageCache, MakesASequenceWaitForRoom) {
  PlayedCache played({kPage}, room_for(3));
  PageCache& cache = played.cache;
  const auto first = *cache.open({}, 8);
  EXPECT_FALSE(cache.open({}, 5));
  EXPECT_FALSE(cache.open({}, 4, 1));
  EXPECT_FALSE(cache.grow(first, 13));
  cache.close(first);
  EXPECT_TRUE(cache.open({}, 12));
}

TEST(PageCache, IsFullWhenMemoryIsRefused) {
  PlayedCache played({kPage}, room_for(1000));
  PageCache& cache = played.cache;
  played.memory.most_full_pages = 3;
  const auto first = *cache.open({}, 4);
  for (int step = 0; step < 5; ++step) EXPECT_FALSE(cache.open({}, 12));
  EXPECT_EQ(played.memory.refusals, 1);
  EXPECT_TRUE(cache.grow(first, 8));
  cache.close(first);
  for (CacheToken token = 0; token < 5; ++token) EXPECT_EQ(played.run(Tokens(12, token)), 0);
  EXPECT_EQ(played.run(Tokens(12, 4)), 11);
}

TEST(PageCache, CountsASharedPageOnce) {
  PlayedCache played({kPage}, room_for(5));
  const auto first = *played.cache.open({}, 9);
  played.evaluate(first, Tokens(9));
  played.cache.settle(first);
  EXPECT_TRUE(played.cache.open(Tokens(8), 9));
  EXPECT_TRUE(played.cache.open(Tokens(8), 9));
  EXPECT_FALSE(played.cache.open(Tokens(8), 9));
}

TEST(PageCache, StopsGrowingAtTheWindow) {
  PlayedCache played({kPage, 10, 1}, room_for(2000));
  played.run(Tokens(2000));
  EXPECT_LE(played.memory.used(kWindowPages), (10 + CacheShape::kNear) / kPage + 2);
}

TEST(PageCache, ReturnsToACheckpointOrAnEnd) {
  PlayedCache played({kPage, 0, 100, true}, room_for(200));
  played.run(Tokens(12), {5});
  for (const auto& [length, reused] : {std::pair{4, 0}, {5, 5}, {11, 5}, {12, 12}, {20, 12}})
    EXPECT_EQ(played.cache.cached_length(Tokens(length)), reused);
}

TEST(PageCache, FillsUpBeforeTheLeastRecentlyUsedLeaveFromTheirEnds) {
  PlayedCache played({kPage}, room_for(10));
  const auto cached = [&](CacheToken token) { return played.cache.cached_length(Tokens(12, token)); };
  for (const CacheToken token : {1, 2, 3}) played.run(Tokens(12, token));
  EXPECT_EQ((std::array{cached(1), cached(2), cached(3)}), (std::array<size_t, 3>{12, 12, 12}));
  played.run(Tokens(12, 1));
  played.run(Tokens(12, 4));
  EXPECT_EQ((std::array{cached(1), cached(2), cached(3), cached(4)}), (std::array<size_t, 4>{12, 4, 12, 12}));
  EXPECT_EQ(played.cache.bytes(), 10 * kPlayedBytes);
}

TEST(PageCache, PassesMemoryFromOneKindOfPageToAnother) {
  PlayedCache played({kPage, 0, 1, true}, room_for(20));
  played.run(Tokens(16), {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14});
  EXPECT_EQ(played.memory.used(kStates), 15);
  played.run(Tokens(18 * kPage, 1));
  EXPECT_LE(played.memory.used(kFullPages) + played.memory.used(kStates), 20);
}

TEST(PageCache, GivesBackAllButWhatOpenSequencesNeed) {
  PlayedCache played({kPage}, room_for(100));
  for (const CacheToken token : {1, 2, 3}) played.run(Tokens(12, token));
  const auto open = *played.cache.open(Tokens(8, 1), 9);
  played.cache.set_ceiling(6 * kPlayedBytes);
  EXPECT_EQ(played.cache.cached_length(Tokens(12, 3)), 12);
  EXPECT_EQ(played.cache.cached_length(Tokens(12, 2)), 0);
  played.cache.set_ceiling(0);
  EXPECT_EQ(played.memory.used(kFullPages), 2);
  EXPECT_TRUE(played.is_whole(open));
  EXPECT_TRUE(played.cache.grow(open, 40));
}

TEST(PageCache, TakesNoStatesForDraftsWhileMemoryIsShort) {
  PlayedCache played({kPage, 0, 9, true}, room_for(100));
  const auto sequence = *played.cache.open({}, 4);
  played.cache.set_ceiling(5 * kPlayedBytes);
  EXPECT_FALSE(played.cache.prepare_undo(sequence, 3));
  EXPECT_TRUE(played.cache.prepare_undo(sequence, 2));
}

TEST(PageCache, ThatNeedNotFillStaysNearItsBusiestMoment) {
  CacheLimits limits = room_for(1000);
  limits.fills = false;
  PlayedCache played({kPage}, limits);
  for (CacheToken token = 0; token < 50; ++token) played.run(Tokens(12, token));
  EXPECT_EQ(played.cache.bytes(), 6 * kPlayedBytes);
}

class Content : public ::testing::TestWithParam<CacheShape> {
 protected:
  static constexpr size_t kLongest = 90;

  Tokens random_tokens(size_t count) {
    Tokens tokens(count);
    for (CacheToken& each : tokens) each = random_() % 40 == 0 ? 1 : 0;
    return tokens;
  }

  void step(PlayedCache& played, PageCache::Sequence sequence, size_t count) {
    const size_t start = sequence->tokens.size();
    PageCache::Undo undo = {random_() % 2 == 0, random_() % count};
    if (!played.cache.prepare_undo(sequence, undo.last)) undo.last = 0;
    played.evaluate(sequence, random_tokens(count), undo);
    const size_t kept = undo.all && random_() % 4 == 0 ? start : start + count - random_() % (undo.last + 1);
    played.cache.truncate(sequence, kept);
    const bool may_skip = GetParam().has_states && undo.last > CacheShape::kNear && kept > start;
    EXPECT_TRUE(sequence->tokens.size() == kept || (may_skip && sequence->tokens.size() + 1 == kept));
    played.cache.settle(sequence);
  }

  /// Gives how many tokens were reused.
  size_t play(PlayedCache& played, int rounds) {
    PageCache& cache = played.cache;
    std::vector<PageCache::Sequence> open;
    size_t reused = 0;
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      const Tokens prefix = random_tokens(random_() % kLongest);
      if (const auto opened = cache.open(prefix, prefix.size() + 1, 0, {{}, random_() % 4 == 0 ? "salt" : ""})) {
        reused += (*opened)->tokens.size();
        open.push_back(*opened);
      }
      if (random_() % 50 == 0) cache.set_ceiling(random_() % 3 == 0 ? 0 : UINT64_MAX);
      const auto chosen = open.begin() + static_cast<int>(random_() % open.size());
      const size_t count = 1 + random_() % GetParam().step_tokens;
      const size_t size = (*chosen)->tokens.size();
      cache.add_checkpoint(*chosen, size + random_() % 50);
      if (size >= kLongest || random_() % 20 == 0 || !cache.grow(*chosen, size + count)) {
        cache.close(*chosen);
        open.erase(chosen);
      } else {
        step(played, *chosen, count);
      }
      for (const auto sequence : open) EXPECT_TRUE(played.is_whole(sequence)) << round;
      EXPECT_LE(played.memory.used(kFullPages) + played.memory.used(kWindowPages) + played.memory.used(kStates), 139);
    }
    return reused;
  }

  std::mt19937 random_;
};

TEST_P(Content, IsNeverLostOrMixed) {
  PlayedCache shared(GetParam(), room_for(139));
  EXPECT_GT(play(shared, 3000), 300);
  CacheLimits by_kind = room_for(139);
  by_kind.pages = {70, 55, 14};
  PlayedCache divided(GetParam(), by_kind);
  EXPECT_GT(play(divided, 3000), 300);
}

TEST_P(Content, IsNeverLostOrMixedOnTheWayThroughTheDisk) {
  const Scratch folder;
  for (int process = 0; process < 6; ++process) {
    PlayedCache played(GetParam(), room_for(139), {{folder.path(), 30'000, [] { return Digest{}; }, 1, 10}});
    EXPECT_GT(play(played, 500), 50);
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, Content,
                         ::testing::Values(CacheShape{4, 0, 9}, CacheShape{4, 7, 9}, CacheShape{4, 0, 9, true},
                                           CacheShape{4, 1, 9, true}, CacheShape{4, 10, 9, true},
                                           CacheShape{4, 0, 30, true}));

}  // namespace
}  // namespace infer::test
