#include "engine/setup.h"

#include <algorithm>

#include "backend/cpu.h"
#include "backend/reference.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/cache_fit.h"
#include "engine/gpu_choice.h"
#include "engine/gpu_setup.h"
#include "graph/costs.h"

namespace infer {
namespace {

constexpr uint64_t kDefaultDiskCacheSize = 20'000'000'000;
constexpr size_t kLargestBatch = 1 << 16;
constexpr size_t kLargestContext = 1 << 24;  // positions are exact as floats up to here

size_t or_default(size_t given, size_t otherwise, size_t most, std::string_view what) {
  if (given > most) throw UsageError("{} is {}; the most is {}", what, given, most);
  return given != 0 ? given : std::min(otherwise, most);
}

std::unique_ptr<Backend> make_host_backend(const LoadedModel& model, const EngineOptions& given, Setup& setup) {
  EngineOptions& options = setup.options;
  const Graph& graph = model.network.graph;
  BackendOptions limits = setup.limits();
  if (options.device == "reference") return make_reference_backend(graph, limits);
  refuse_unknown_device(options.device);
  options.device = "cpu";
  refuse_copies_beyond(graph, available_memory());
  limits.expert_bytes = fit_to_memory("the model", memory_needs(model, limits), model, given, setup);
  return make_cpu_backend(graph, limits, options.isa, setup.resources().pool);
}

}  // namespace

CacheEncoding cache_encoding(const std::string& name) {
  if (name == "auto") return CacheEncoding::any_16_bits;
  if (name == "q4_0") return CacheEncoding::q4;
  if (name == "q8_0") return CacheEncoding::q8;
  if (name == "f16") return CacheEncoding::f16;
  if (name == "f32") return CacheEncoding::f32;
  throw UsageError("the cache type {} is not supported; choose auto, f16, q8_0, q4_0 or f32", quote(name));
}

BackendOptions Setup::limits() const {
  const CacheEncoding cache = cache_encoding(options.cache_type);
  // Whoever asks for an F32 cache wants float32's results.
  return {options.batch_size, most_outputs, cache, options.round_to_bf16 && cache != CacheEncoding::f32,
          cache_encoding(options.value_cache_type)};
}

Setup set_up(const LoadedModel& model, EngineOptions options) {
  if (model.network.encoder) {
    throw UsageError("the model is {}, and generates no text; use `infer {}`",
                     model.network.encoder->ranks ? "a reranker" : "an embedding model",
                     model.network.encoder->ranks ? "rerank" : "embed");
  }
  const size_t trained = model.network.context_length;
  const EngineOptions given = options;
  options.context_size = or_default(options.context_size, trained, kLargestContext, "the context size");
  options.batch_size = or_default(options.batch_size, kDefaultBatch, kLargestBatch, "the batch size");
  if (model.network.images && model.network.images->is_bidirectional)  // such an image must fit in one step
    options.batch_size = std::max(options.batch_size, model.tower->bidirectional_rows + kMostOutputs);
  const Runtime runtime = options.runtime ? *options.runtime : Runtime({.threads = options.threads});
  options.threads = runtime.threads();
  if (options.cache_size == 0) options.cache_size = default_cache_size(model, resources_of(runtime));
  if (options.value_cache_type.empty()) options.value_cache_type = options.cache_type;
  if (options.disk_cache_size == 0) options.disk_cache_size = kDefaultDiskCacheSize;
  if (options.draft_token_cost && !(*options.draft_token_cost >= 0 && *options.draft_token_cost <= 1))
    throw UsageError("the cost of a draft token must be from 0 to 1");
  if (options.context_size > trained) {
    if (model.network.learned_positions) {
      throw Error("the context size is {}, but this model knows only {} positions", options.context_size, trained);
    }
    log::warning("the context size is {}, but the model was trained on {}", options.context_size, trained);
  }

  options.isa = choose_instruction_set(options.isa);

  Setup setup{.options = options,
              .runtime = runtime,
              .most_outputs = std::min(options.batch_size, kMostOutputs),
              .use = {model.weight_bytes(), model.bytes_to_read()}};
  const Graph& graph = model.network.graph;
  setup.longest_short_sequence = longest_short_sequence(graph);
  setup.cache_shape = {kPageTokens, longest_window(graph), options.batch_size, cached_numbers(graph)[kStates] > 0};
  use_gpus(model, given, setup);
  if (!setup.backend) setup.backend = make_host_backend(model, given, setup);

  const ByKind<size_t> page_bytes = setup.backend->page_bytes();
  if (setup.cache_room > 0 && setup.options.device == "cpu") {  // only now is the size of a page known exactly
    const uint64_t whole = CacheLimits{page_bytes}.bytes_of(least_pages(setup.cache_shape, options.context_size));
    setup.options.cache_size = std::max(setup.options.cache_size, std::min(whole, setup.cache_room));
  }
  const uint64_t bytes = setup.options.cache_size;
  const size_t context = fitting_context(setup, page_bytes, bytes);
  if (context == 0) {
    throw Error("a cache of {} is too small; the least is {}", human_bytes(bytes),
                human_bytes(CacheLimits{page_bytes}.bytes_of(least_pages(setup.cache_shape, 1))));
  }
  setup.cache_limits_context = context < options.context_size;
  if (setup.cache_limits_context) {
    const bool is_surprising = given.context_size != 0 || (given.cache_size == 0 && context < kUsefulContext);
    log::write(is_surprising ? log::Level::warning : log::Level::debug,
               str("a cache of {} holds only {} tokens of context", human_bytes(bytes), context));
  }
  setup.options.context_size = context;
  setup.cache_limits = {.page_bytes = page_bytes, .bytes = bytes, .fills = options.fills_cache};
  if (setup.options.device != "cpu") setup.cache_limits.pages = divide_cache(setup, page_bytes, bytes);
  // Pages that could change an answer are not kept.
  if (setup.options.device == "reference" || !setup.is_exact) setup.options.disk_cache.clear();
  return setup;
}

}  // namespace infer
