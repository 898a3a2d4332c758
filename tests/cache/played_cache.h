// A cache whose backend the test plays: each slot, and each state, holds a hash of the history that was written there.
#pragma once

#include <cstring>
#include <deque>

#include "cache/page_cache.h"
#include "tests/support/testing.h"

namespace infer::test {

using Tokens = std::vector<CacheToken>;

constexpr size_t kPage = 4;
constexpr size_t kPlayedBytes = kPage * sizeof(uint64_t);

class PlayedMemory : public PageMemory {
 public:
  bool reserve(const ByKind<size_t>& counts, bool /*are_needed*/) override {
    if (counts[kFullPages] > most_full_pages) {
      ++refusals;
      return false;
    }
    for (const PageKind kind : kPageKinds) pages[kind].resize(std::max(pages[kind].size(), counts[kind]));
    return true;
  }
  void copy(PageKind kind, uint32_t from, uint32_t to) override { pages[kind].at(to) = pages[kind].at(from); }
  void discard(PageKind kind, uint32_t page) override { pages[kind].at(page) = {}; }
  PageContent content(PageKind kind, uint32_t page) override {
    return PageContent::in_memory(std::as_writable_bytes(std::span(pages[kind].at(page))));
  }

  /// Those that were written, and not discarded since.
  size_t used(PageKind kind) const {
    return std::ranges::count_if(pages[kind], [](const auto& page) { return page != std::array<uint64_t, kPage>{}; });
  }

  ByKind<std::deque<std::array<uint64_t, kPage>>> pages;
  size_t most_full_pages = SIZE_MAX;
  size_t refusals = 0;
};

/// For so many pages of any kinds.
inline CacheLimits room_for(size_t pages) { return {{kPlayedBytes, kPlayedBytes, kPlayedBytes}, pages * kPlayedBytes}; }

struct PlayedCache {
  using Sequence = PageCache::Sequence;

  PlayedCache(const CacheShape& its_shape, const CacheLimits& limits, std::optional<DiskCache::Options> on_disk = {})
      : shape(its_shape),
        disk(on_disk ? std::make_unique<DiskCache>(*on_disk) : nullptr),
        cache(shape, limits, memory, disk.get()) {}

  static uint64_t history(Sequence sequence, size_t length) {
    const auto bytes = std::as_bytes(std::span(sequence->tokens).first(length));
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}) +
           sequence->key.salt.size();
  }
  uint64_t& slot(PageKind kind, Sequence s, size_t at) {
    return memory.pages[kind].at((kind == kFullPages ? s->pages : s->window_pages).at(at / kPage))[at % kPage];
  }

  void evaluate(Sequence sequence, std::span<const CacheToken> tokens, PageCache::Undo undo = {}) {
    const size_t start = sequence->tokens.size();
    const uint32_t from = cache.append(sequence, tokens, undo);
    EXPECT_TRUE(!shape.has_states || start == 0 || memory.pages[kStates].at(from)[0] == history(sequence, start));
    for (size_t at = start; at < start + tokens.size(); ++at) {
      slot(kFullPages, sequence, at) = history(sequence, at + 1);
      if (shape.window != 0) slot(kWindowPages, sequence, at) = history(sequence, at + 1);
    }
    for (const auto& [length, save] : sequence->snapshots) {
      if (length > start) memory.pages[kStates].at(save)[0] = history(sequence, length);
    }
  }

  bool is_whole(Sequence sequence) {
    const size_t size = sequence->tokens.size();
    for (size_t at = 0; at < size; ++at) {
      if (slot(kFullPages, sequence, at) != history(sequence, at + 1)) return false;
      if (size - at < shape.window && slot(kWindowPages, sequence, at) != history(sequence, at + 1)) return false;
    }
    return true;
  }

  /// Evaluates all of a prompt, and gives how much of it was cached.
  size_t run(const Tokens& prompt, const std::vector<size_t>& checkpoints = {}, const std::string& salt = "") {
    const auto sequence = cache.open(std::span(prompt).first(prompt.size() - 1), prompt.size(), 0, {{}, salt}).value();
    const size_t reused = sequence->tokens.size();
    for (const size_t length : checkpoints) cache.add_checkpoint(sequence, length);
    for (size_t at = reused; at < prompt.size(); ++at) {
      evaluate(sequence, std::span(prompt).subspan(at, 1));
      cache.settle(sequence);
    }
    EXPECT_TRUE(is_whole(sequence));
    cache.close(sequence);
    return reused;
  }

  CacheShape shape;
  PlayedMemory memory;
  std::unique_ptr<DiskCache> disk;
  PageCache cache;
};

}  // namespace infer::test
