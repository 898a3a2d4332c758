#include "engine/pass.h"

#include <bit>
#include <numeric>

#include "backend/cpu.h"
#include "backend/reference.h"
#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "engine/gpu_choice.h"
#include "engine/setup.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// A graph without experts may take more rows than kLargestGpuBatch.
constexpr size_t kMostRowsOnGpu = 1 << 14;

/// Weights in F32 are for those who want its results, and keys and values take little memory here.
bool has_only_f32(const Graph& graph) {
  return std::ranges::all_of(graph.nodes(), [](const Graph::Node& node) {
    return std::ranges::all_of(matrices_of(node.op),
                               [](const Tensor* matrix) { return matrix->encoding == Encoding::f32; });
  });
}

}  // namespace

Pass::Pass(const Graph& graph, EngineOptions options, Runtime runtime)
    : graph_(graph),
      options_(std::move(options)),
      runtime_(std::move(runtime)),
      isa_(choose_instruction_set(options_.isa)) {
  const bool is_exact = cache_encoding(options_.cache_type) == CacheEncoding::f32 || has_only_f32(graph);
  limits_ = {.cache = is_exact ? CacheEncoding::f32 : CacheEncoding::any_16_bits,
             .may_round_to_bf16 = options_.round_to_bf16 && !is_exact,
             .keeps_cache = false};
  refuse_unknown_device(options_.device);
  if (cached_numbers(graph)[kStates] > 0) throw Error("a model with recurrent layers gives no embeddings");
}

void Pass::make_backend(size_t rows, size_t pages) {
  if (device_.empty()) {
    const std::optional<GpuChoice> choice = choose_gpu(options_, {graph_, limits_, isa_, runtime_.threads()});
    if (choice && choice->takes_layers) gpu_ = choice->tested.gpu;
  }
  backend_.reset();
  limits_.most_tokens = limits_.most_outputs = round_up(rows, std::max(kDefaultBatch, std::bit_floor(rows) / 4));
  const auto fits_gpu = [&] {
    const auto may_go = [&](const Graph::Node& node) {
      return stacks_of(node.op).empty() && gpu_obstacle(graph_, node.op, gpu_->info().largest_tensor).empty();
    };
    if (limits_.most_tokens > kMostRowsOnGpu || !std::ranges::all_of(graph_.nodes(), may_go)) return false;
    const GpuNeeds needs = gpu_needs(graph_, limits_);
    const uint64_t cache =
        std::max(2 * pages, limits_.most_tokens / 4) * (needs.page_bytes[kFullPages] + needs.page_bytes[kWindowPages]);
    return needs.fixed_bytes + cache + resources_of(runtime_).total().promised_on_gpus[gpu_->info().id()] <=
           gpu_->free_bytes();
  };
  if (gpu_ && fits_gpu()) {
    backend_ = gpu_->make_backend(graph_, limits_);
    device_ = gpu_->info().id();
  } else if (options_.device == "reference") {
    backend_ = make_reference_backend(graph_, limits_);
    device_ = options_.device;
  } else {
    backend_ = make_cpu_backend(graph_, limits_, isa_, resources_of(runtime_).pool);
    device_ = "cpu";
  }
}

bool Pass::run(Batch& batch, const Given& given) {
  try {
    evaluate(batch, given);
  } catch (const GpuLost& loss) {
    log::warning("{}, so the CPU goes on", loss.what());
    backend_.reset();
    gpu_.reset();
    device_ = "cpu";
    evaluate(batch, given);
  }
  return !batch.abandoned();
}

void Pass::evaluate(Batch& batch, const Given& given) {
  size_t pages = 0;
  for (const Segment& segment : batch.segments) pages += divide_up(segment.count, kPageTokens);
  if (!backend_ || batch.tokens.size() > limits_.most_tokens) make_backend(batch.tokens.size(), pages);
  backend_->reserve_pages({pages, pages, 0});
  pages_.resize(pages);
  std::iota(pages_.begin(), pages_.end(), 0);
  std::span<const uint32_t> unused = pages_;
  for (Segment& segment : batch.segments) {
    segment.pages = unused.first(divide_up(segment.count, kPageTokens));
    unused = unused.subspan(segment.pages.size());
  }
  for (const auto& [value, rows] : given) backend_->write(value, rows);
  backend_->step(batch);
}

}  // namespace infer
