#include "engine/setup.h"

#include <algorithm>

#include "backend/cpu.h"
#include "backend/placement.h"
#include "backend/reference.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/gpu_choice.h"
#include "engine/memory_use.h"
#include "graph/costs.h"

namespace infer {
namespace {

constexpr uint64_t kDefaultDiskCacheSize = 20'000'000'000;
constexpr size_t kLargestBatch = 1 << 16;
constexpr size_t kLargestContext = 1 << 24;  // positions are exact as floats up to here
/// For the driver's own needs, and the cache's growing in steps.
constexpr uint64_t kGpuReserve = 600'000'000;

size_t or_default(size_t given, size_t otherwise, size_t most, std::string_view what) {
  if (given > most) throw UsageError("{} is {}; the most is {}", what, given, most);
  return given != 0 ? given : std::min(otherwise, most);
}

/// A GPU keeps keys and values in one type of at least 8 bits, so it takes the smallest that is as exact as both.
std::string cache_type_on_gpu(const EngineOptions& options) {
  for (const char* type : {"f32", "f16", "auto"}) {
    if (options.cache_type == type || options.value_cache_type == type) return type;
  }
  return "q8_0";
}

/// A model that is larger than memory still runs from its file, and still needs some cache.
uint64_t default_cache_size(const LoadedModel& model, const Resources& resources) {
  const uint64_t available = available_memory();
  return std::min(std::max(left_after(available, resources.total().mapped + model.bytes_to_read()) / 2, available / 8),
                  std::max(left_after(resources.budget, model.weight_bytes()), resources.budget / 8));
}

/// Warns if what the host's memory must hold does not fit, and gives how much of its experts the CPU then keeps there.
uint64_t fit_to_memory(std::string what, MemoryNeeds needs, const LoadedModel& model, const EngineOptions& given,
                       Setup& setup) {
  if (model.resident_bytes > 0) needs.experts = 0;  // they are locked in memory
  if (const LoadedModel* draft = given.draft_model ? internals(*given.draft_model).get() : &model; draft != &model) {
    const MemoryNeeds more = memory_needs(*draft, setup.limits());
    needs.working +=
        draft->bytes_to_read() + more.working + more.cache(std::min(setup.options.context_size, kUsefulContext));
    what += " with its draft";
  }
  const Resources::Use others = setup.resources().total();
  uint64_t available = left_after(available_memory(), others.mapped) + model.resident_bytes;
  // Only a model with experts can keep to a budget that is smaller than itself.
  if (needs.experts > 0)
    available = std::min(available, left_after(setup.resources().budget, others.weights + others.cache));
  const MemoryFit fit = fit_memory(needs, available, setup.options.context_size, given.cache_size);
  if (!fit.fits()) log::warning("{} {}", what, fit.describe());
  if (fit.experts == 0) return 0;
  if (fit.cache > 0) setup.options.cache_size = fit.cache;
  if (given.cache_size == 0) setup.cache_room = fit.most_cache();
  setup.use.weights -= std::min(setup.use.weights, fit.experts - fit.kept_experts);
  setup.use.mapped -= std::min(setup.use.mapped, fit.experts);
  return fit.kept_experts;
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

/// What one sequence of this length may need.
ByKind<size_t> least_pages(const CacheShape& shape, size_t tokens) {
  constexpr size_t kCheckpointStates = 3;
  ByKind<size_t> pages = shape.claim(tokens);
  if (shape.has_states) pages[kStates] += kCheckpointStates;
  pages[kFullPages] = divide_up(tokens, kPageTokens);
  return pages;
}

/// The longest context that fits, up to the wanted one. It may be zero.
size_t fitting_context(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes) {
  size_t tokens = setup.options.context_size;
  while (tokens > 0 && CacheLimits{page_bytes}.bytes_of(least_pages(setup.cache_shape, tokens)) > bytes)
    tokens = (tokens - 1) / kPageTokens * kPageTokens;
  return tokens;
}

/// For a backend that cannot pass memory from one kind to another. They share equally what one sequence leaves.
ByKind<size_t> divide_cache(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes) {
  ByKind<size_t> pages = least_pages(setup.cache_shape, setup.options.context_size);
  const uint64_t left = bytes - CacheLimits{page_bytes}.bytes_of(pages);
  const size_t kinds = page_bytes.size() - std::ranges::count(page_bytes, 0);
  for (const PageKind kind : kPageKinds)
    pages[kind] += page_bytes[kind] == 0 ? INT32_MAX : left / kinds / page_bytes[kind];
  return pages;
}

/// Leaves the backend null if nothing goes on the GPU. Lowers a cache size that was not given to what the GPU holds.
void use_gpu(const Gpu& gpu, const LoadedModel& model, const Graph& graph, const EngineOptions& given, Setup& setup) {
  EngineOptions& options = setup.options;
  const std::string type = cache_type_on_gpu(options);
  BackendOptions limits = setup.limits();
  limits.value_cache = limits.cache = cache_encoding(type);
  const uint64_t free = left_after(gpu.free_bytes(), setup.resources().total().promised_on_gpu);
  const uint64_t room = free - std::min(free / 4, kGpuReserve);
  const size_t tokens = given.context_size != 0 ? given.context_size : std::min(options.context_size, kUsefulContext);
  const ByKind<size_t> pages = least_pages(setup.cache_shape, tokens);
  const Placer placer = {graph, limits, experts_on_cpu(given)};
  const Placement placement = given.gpu_layers ? placer.last_layers(*given.gpu_layers) : placer.within(room, pages);
  if (!placement.obstacle.empty()) log::warning("the layers with {} stay on the CPU", placement.obstacle);
  if (placement.gpu_layers < graph.layers() && !given.gpu_layers) {
    log::write(placement.uses_gpu() ? log::Level::info : log::Level::warning,
               str("{} of {} layers run on {}, which has {} free", placement.gpu_layers, graph.layers(),
                   gpu.info().name, human_bytes(free)));
  }
  if (!placement.uses_gpu()) return;
  setup.backend = make_split_backend(graph, placement, [&](const Graph& part, bool is_on_gpu) {
    if (is_on_gpu) return gpu.make_backend(part, limits);
    refuse_copies_beyond(part, available_memory());
    MemoryNeeds needs = memory_needs(part, left_after(model.weight_bytes(), placement.needs.fixed_bytes), limits);
    if (gpu.info().kind != GpuInfo::Kind::discrete) {  // its memory is the host's
      needs = memory_needs(model, limits);
      needs.experts = streamable_bytes(part);
    }
    BackendOptions on_cpu = limits;
    on_cpu.expert_bytes = fit_to_memory("the CPU's part of the model", needs, model, given, setup);
    return make_cpu_backend(part, on_cpu, options.isa, setup.resources().pool);
  });
  if (type != options.cache_type || type != options.value_cache_type)
    log::warning("a GPU keeps keys and values in one type of 8 bits or more, so both are {}", type);
  options.value_cache_type = options.cache_type = type;
  options.device = gpu.info().id();
  options.gpu_layers = placement.gpu_layers;
  options.speculate = options.speculate && (options.speculate_on_gpu || options.draft_model);

  // Both sides' caches grow in step, so the one with the least room for its share sets the size.
  double share = 0;
  double host_share = 0;
  const ByKind<size_t> all = setup.backend->page_bytes();
  for (const PageKind kind : kPageKinds) {
    if (all[kind] == 0) continue;
    share = std::max(share, 1.0 * placement.needs.page_bytes[kind] / all[kind]);
    host_share = std::max(host_share, 1 - 1.0 * placement.needs.page_bytes[kind] / all[kind]);
  }
  if (gpu.info().kind != GpuInfo::Kind::discrete) host_share = 1;
  if (given.cache_size == 0 && share > 0) {
    uint64_t left = left_after(room, placement.needs.fixed_bytes);
    if (model.tower) left -= std::min(left / 2, model.tower->checkpoint.tensor_bytes() + kGpuReserve);
    if (given.draft_model) left = left_after(left, internals(*given.draft_model)->checkpoint.tensor_bytes()) / 2;
    const double most = host_share > 0 ? std::min(left / share, options.cache_size / host_share) : left / share;
    options.cache_size = std::max<uint64_t>(most, CacheLimits{all}.bytes_of(least_pages(setup.cache_shape, 1)));
  }
  setup.use.promised_on_gpu = options.cache_size * share;
  setup.use.left_on_gpu = left_after(room, placement.needs.fixed_bytes + setup.use.promised_on_gpu);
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
  const std::optional<Gpu> gpu =
      choose_gpu(given, subjects_of(model.network.graph, cache_encoding(cache_type_on_gpu(options))));
  if (gpu) options.batch_size = std::min(options.batch_size, kLargestGpuBatch);

  Setup setup{.options = options,
              .runtime = runtime,
              .most_outputs = std::min(options.batch_size, kMostOutputs),
              .use = {model.weight_bytes(), model.bytes_to_read()}};
  const Graph& graph = model.network.graph;
  setup.longest_short_sequence = longest_short_sequence(graph);
  setup.cache_shape = {kPageTokens, longest_window(graph), options.batch_size, cached_numbers(graph)[kStates] > 0};
  if (gpu) use_gpu(*gpu, model, graph, given, setup);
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
  if (setup.options.device != "cpu") {
    setup.cache_limits.pages = divide_cache(setup, page_bytes, bytes);
    setup.options.disk_cache.clear();  // a GPU's rounding depends on the step, so its pages could change an answer
  }
  return setup;
}

}  // namespace infer
