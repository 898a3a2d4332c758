#include "engine/memory_use.h"

#include <set>

#include "base/files.h"
#include "base/format.h"
#include "base/memory.h"
#include "graph/costs.h"
#include "graph/memory_plan.h"

namespace infer {
namespace {

/// The system maps whole huge pages around the other weights, and needs room to read them. On macOS, what other
/// programs hold counts as available too.
#ifdef __APPLE__
constexpr uint64_t kMemoryOverMargin = 3;
#else
constexpr uint64_t kMemoryOverMargin = 16;
#endif

uint64_t bytes_of_numbers(uint64_t count, CacheEncoding encoding) {
  if (encoding == CacheEncoding::f32) return count * 4;
  if (encoding == CacheEncoding::q4) return count / 2;
  return encoding == CacheEncoding::q8 ? count : count * 2;
}

}  // namespace

uint64_t streamable_bytes(const Graph& graph) {
  std::set<const std::byte*> seen;  // a loop visits its layers several times
  uint64_t bytes = 0;
  for (const Tensor* matrix : routed_matrices(graph)) {
    if (file_of(matrix->view) != nullptr && seen.insert(matrix->view.get()).second) bytes += matrix->bytes();
  }
  return bytes;
}

void refuse_copies_beyond(const Graph& graph, uint64_t bytes) {
  uint64_t copied = 0;
  for (const Tensor* matrix : routed_matrices(graph)) copied += matrix->view ? 0 : matrix->bytes();
  if (copied <= bytes) return;
  throw Error(
      "this model's experts must be rearranged into {} of memory, but only {} is available; write a GGUF file "
      "with `infer convert`, and they are read from the disk",
      human_bytes(copied), human_bytes(bytes));
}

MemoryNeeds memory_needs(const LoadedModel& model, const BackendOptions& options) {
  return memory_needs(model.network.graph, model.weight_bytes(), options);
}

MemoryNeeds memory_needs(const Graph& part, uint64_t weights, const BackendOptions& options) {
  const ByKind<size_t> numbers = cached_numbers(part);
  const auto cached = [&](uint64_t count) {
    return (bytes_of_numbers(count, options.cache) + bytes_of_numbers(count, options.values())) / 2;
  };
  return {weights, streamable_bytes(part),
          plan_memory(part, options).floats * sizeof(float) + expert_scratch_bytes(part, options.most_tokens),
          cached(numbers[kFullPages]),
          cached(numbers[kWindowPages] * longest_window(part)) + numbers[kStates] * sizeof(float)};
}

MemoryFit fit_memory(const MemoryNeeds& needs, uint64_t available, size_t context, uint64_t cache_size) {
  const auto within_size = [&](uint64_t bytes) { return cache_size == 0 ? bytes : std::min(bytes, cache_size); };
  const uint64_t useful_cache = within_size(needs.cache(std::min(context, kUsefulContext)));
  MemoryFit fit = {needs.weights + needs.working + useful_cache, available};
  fit.is_slow = !fit.fits();
  if (fit.fits() || needs.experts == 0) return fit;
  // The prefix cache keeps a few more states and windows than the sequence itself needs.
  const uint64_t whole_cache = needs.cache(round_up(context, kPageTokens)) * 9 / 8 + 4 * needs.cache_per_sequence;
  fit.cache = cache_size != 0 ? cache_size : std::min(whole_cache, fit.most_cache());
  const uint64_t margin = available / kMemoryOverMargin;
  const uint64_t left =
      left_after(available, left_after(needs.weights, needs.experts) + needs.working + fit.cache + margin);
  fit.experts = needs.experts;
  fit.kept_experts = std::min(std::max(left, available / 16), needs.experts);
  fit.is_slow = left == 0;
  return fit;
}

std::string MemoryFit::describe() const {
  std::string text = str("needs {} of memory with its cache and buffers, but only {} is available", human_bytes(needed),
                         human_bytes(available));
  if (experts > 0) {
    text += str("; its {} of experts are read from the disk as needed, and the most used {} stay in memory",
                human_bytes(experts), human_bytes(kept_experts));
  }
  if (is_slow && experts > 0) text += "; the rest does not fit either";
  return is_slow ? text + ", so this may be very slow; try a smaller model" : text;
}

}  // namespace infer
