// How the time to find a prefix depends on the number of cached conversations, which share a system prompt.
#include <benchmark/benchmark.h>

#include <random>

#include "cache/page_cache.h"

namespace infer {
namespace {

constexpr size_t kPageTokens = 64;
constexpr size_t kSystemTokens = 1000;
constexpr size_t kTokens = 2000;

/// Only the bookkeeping is measured.
class NoMemory final : public PageMemory {
  bool reserve(const ByKind<size_t>& /*counts*/, bool /*are_needed*/) override { return true; }
  void copy(PageKind /*kind*/, uint32_t /*from*/, uint32_t /*to*/) override {}
  void discard(PageKind /*kind*/, uint32_t /*page*/) override {}
  PageContent content(PageKind /*kind*/, uint32_t /*page*/) override { return {}; }
};

std::vector<CacheToken> conversation(size_t number) {
  std::vector<CacheToken> tokens(kTokens);
  std::mt19937 random(number);
  for (size_t i = kSystemTokens; i < kTokens; ++i) tokens[i] = static_cast<CacheToken>(random() % 100'000);
  return tokens;
}

void find_prefix(benchmark::State& state, bool has_states) {
  NoMemory memory;
  PageCache cache({kPageTokens, 0, kTokens, has_states}, {{1, 1, 1}, UINT32_MAX}, memory);
  std::vector<std::vector<CacheToken>> all(state.range(0));
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = conversation(i);
    const auto sequence = cache.open({}, kTokens).value();
    cache.append(sequence, all[i], {});
    cache.close(sequence);
  }
  for (size_t i = 0; state.KeepRunning(); ++i) {
    if (cache.cached_length(all[i * 7919 % all.size()]) != kTokens) state.SkipWithError("a prefix was lost");
  }
}

BENCHMARK_CAPTURE(find_prefix, full, false)->Arg(100)->Arg(10'000)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(find_prefix, hybrid, true)->Arg(100)->Arg(10'000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace infer

BENCHMARK_MAIN();
