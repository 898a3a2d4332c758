// Each kernel on one thread, beside the machine's ceilings. Usage: kernel_bench [OPTION...] [INSTRUCTION_SET]
#include <benchmark/benchmark.h>

#include <cstdio>
#include <cstring>

#include "backend/cpu/cached_head.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/random_weights.h"
#include "base/format.h"
#include "base/memory.h"
#include "bench/ceilings.h"

namespace infer::cpu {
namespace {

constexpr size_t kColumns = 2048;
constexpr size_t kBeyondCaches = 256 << 20;

void report(benchmark::State& state, size_t multiply_adds, size_t bytes) {
  const auto rate = [](size_t each) { return benchmark::Counter(each, benchmark::Counter::kIsIterationInvariantRate); };
  state.counters["MAC"] = rate(multiply_adds);
  state.counters["bytes"] = rate(bytes);
}

std::vector<float> random_floats(size_t count) { return random_tensor("", {count}, Encoding::f32, 1, 1).decode_all(); }

void plain_read(benchmark::State& state) {
  const Buffer memory(kBeyondCaches);
  std::memset(memory.data(), 1, kBeyondCaches);
  while (state.KeepRunning()) benchmark::DoNotOptimize(std::memchr(memory.data(), 0, kBeyondCaches));
  report(state, 0, kBeyondCaches);
}

void arithmetic(benchmark::State& state, size_t (*work)()) {
  while (state.KeepRunning()) work();
  report(state, work(), 0);
}

/// An iteration is one strip. With `cached`, it is always the same one, which shows the cost of the arithmetic alone.
void product(benchmark::State& state, ProductKernel kernel, Encoding encoding, size_t tokens, bool cached) {
  const Tensor strip = random_tensor("", {kStripRows, kColumns}, encoding, 0.02F, 1).in_memory();
  const size_t strips = cached ? 1 : kBeyondCaches / strip.bytes();
  const Buffer matrix(strips * strip.bytes());
  for (size_t i = 0; i < strips; ++i) strip.read_rows(0, kStripRows, matrix.data() + i * strip.bytes());

  const Buffer prepared(tokens * kernel.prepared_bytes(kColumns));
  const std::vector<float> input = random_floats(kColumns);
  for (size_t t = 0; t < tokens; ++t) kernel.prepare(input.data(), kColumns, t, tokens, prepared.data());
  const Buffer scratch(kScratchFloats * sizeof(float));
  const Buffer totals(tokens * kStripRows * sizeof(float));
  for (size_t i = 0; state.KeepRunning(); ++i) {
    kernel.multiply(matrix.data() + i % strips * strip.bytes(), kColumns, prepared.data(), tokens, totals.data<float>(),
                    scratch.data<float>());
  }
  report(state, tokens * strip.weights(), strip.bytes());
}

/// An iteration is one chunk of the cache.
void attention(benchmark::State& state, const HeadPlan& plan, size_t rows) {
  const AttentionKernel& kernel = plan.kernel;
  const size_t head_size = plan.head.size;
  const size_t page_bytes = plan.bytes;
  const size_t pages = kBeyondCaches / page_bytes;
  const Buffer cache(kBeyondCaches);
  const std::vector<float> numbers = random_floats(kPagePositions * head_size);
  for (size_t slot = 0; slot < kPagePositions; ++slot) {
    kernel.store(plan.head, &numbers[slot * head_size], &numbers[slot], slot, cache.data());
  }
  for (size_t page = 1; page < pages; ++page) std::memcpy(cache.data() + page * page_bytes, cache.data(), page_bytes);

  const std::vector<Visible> visible(rows, {0, kChunkPositions});
  std::vector<float> softmaxes(rows * (kSoftmaxHeader + head_size));
  std::vector<float> queries = random_floats(rows * head_size);
  for (size_t r = 0; kernel.round_query != nullptr && r < rows; ++r)
    kernel.round_query(&queries[r * head_size], head_size);
  const Buffer scratch(kChunkPositions * head_size * sizeof(float));
  AttentionChunk chunk = {
      {}, plan.head, rows, queries.data(), visible.data(), softmaxes.data(), 0, scratch.data<float>()};
  for (size_t first = 0; state.KeepRunning(); first += kChunkPages) {
    for (size_t i = 0; i < std::size(chunk.pages); ++i)
      chunk.pages[i] = cache.data() + (first + i) * 37 % pages * page_bytes;
    kernel.attend(chunk);
  }
  report(state, 2 * rows * head_size * kChunkPositions, kChunkPages * page_bytes);
}

void register_all(const Kernels& kernels) {
  benchmark::RegisterBenchmark("ceiling/read", plain_read);
  benchmark::RegisterBenchmark("ceiling/integer", arithmetic, multiply_integers);
  benchmark::RegisterBenchmark("ceiling/float", arithmetic, multiply_floats);
  for (const EncodingInfo& each : encodings()) {
    if (each.decode == nullptr) continue;
    const ProductKernel kernel = choose_product(kernels, each.encoding, true);
    for (const size_t tokens : {1, 2, 4, 8, 16, 512}) {
      const std::string name = str("product/{}/tokens:{}", each.name, tokens);
      benchmark::RegisterBenchmark((name + "/memory").c_str(), product, kernel, each.encoding, tokens, false);
      benchmark::RegisterBenchmark((name + "/cached").c_str(), product, kernel, each.encoding, tokens, true);
    }
  }
  for (const auto& [type, encoding] : {std::pair{"auto", CacheEncoding::any_16_bits},
                                       {"f16", CacheEncoding::f16},
                                       {"q8_0", CacheEncoding::q8},
                                       {"q4_0", CacheEncoding::q4}}) {
    for (const size_t head_size : {64, 128}) {
      for (const size_t rows : {1, 4, 96}) {
        benchmark::RegisterBenchmark(str("attention/{}/head:{}/rows:{}", type, head_size, rows).c_str(), attention,
                                     plan_head(kernels, head_size, encoding, encoding, false), rows);
      }
    }
    for (const bool is_stored_once : {true, false}) {
      benchmark::RegisterBenchmark(str("latent/{}/stored:{}", type, is_stored_once ? 1 : 2).c_str(), attention,
                                   plan_head(kernels, 576, encoding, encoding, is_stored_once), 16);
    }
  }
}

}  // namespace
}  // namespace infer::cpu

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  try {
    infer::cpu::register_all(infer::cpu::kernels_for(count > 1 ? arguments[1] : "auto"));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
  benchmark::RunSpecifiedBenchmarks();
}
