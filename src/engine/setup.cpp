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

namespace infer {
namespace {

constexpr size_t kDefaultBatch = 512;
constexpr size_t kLargestBatch = 1 << 16;
constexpr size_t kMostThreads = 1024;
constexpr size_t kLargestContext = 1 << 24;  // positions are exact as floats up to here
/// A row of logits can be a megabyte, and this many rows already run near full speed.
constexpr size_t kMostOutputs = 64;
/// Layers are fitted to a GPU leaving room for this context, unless one is given.
constexpr size_t kFittedContext = 8192;
/// For the driver's own needs, and the cache's growing in steps.
constexpr uint64_t kGpuReserve = 600'000'000;

size_t or_default(size_t given, size_t otherwise, size_t most, std::string_view what) {
  if (given > most) throw UsageError("{} is {}; the most is {}", what, given, most);
  return given != 0 ? given : std::min(otherwise, most);
}

CacheEncoding cache_encoding(const std::string& name) {
  if (name == "q8_0") return CacheEncoding::q8;
  if (name == "f16") return CacheEncoding::f16;
  if (name == "f32") return CacheEncoding::f32;
  throw UsageError("the cache type {} is not supported; choose f16, q8_0 or f32", quote(name));
}

/// A model that is larger than memory still runs from its file, and still needs some cache.
uint64_t default_cache_size(const Checkpoint& checkpoint) {
  const uint64_t available = available_memory();
  return std::max((available - std::min(available, checkpoint.tensor_bytes())) / 2, available / 8);
}

std::unique_ptr<Backend> make_host_backend(const Graph& graph, const BackendOptions& limits, EngineOptions& options) {
  if (options.device == "reference") return make_reference_backend(graph, limits);
  if (options.device != "auto" && options.device != "cpu" && !names_gpu(options.device))
    throw UsageError("there is no device {}; `infer devices` lists them", quote(options.device));
  options.device = "cpu";
  return make_cpu_backend(graph, limits, options.isa, options.threads);
}

/// Null if nothing goes on the GPU. Lowers a cache size that was not given to what the GPU holds.
std::unique_ptr<Backend> make_gpu_backend(const Gpu& gpu, const Graph& graph, const BackendOptions& limits,
                                          const EngineOptions& given, EngineOptions& options) {
  const uint64_t free = gpu.free_bytes();
  const uint64_t room = free - std::min(free / 4, kGpuReserve);
  const size_t tokens = given.context_size != 0 ? given.context_size : std::min(options.context_size, kFittedContext);
  const Placement placement = given.gpu_layers ? place_layers(graph, limits, *given.gpu_layers)
                                               : place_within(graph, limits, room, divide_up(tokens, kPageTokens));
  if (!placement.obstacle.empty()) log::warning("the layers with {} stay on the CPU", placement.obstacle);
  if (placement.gpu_layers < placement.layers && !given.gpu_layers) {
    log::info("{} of {} layers run on {}, which has {} free", placement.gpu_layers, placement.layers, gpu.info().name,
              human_bytes(free));
  }
  if (!placement.uses_gpu()) return nullptr;
  std::unique_ptr<Backend> backend = make_split_backend(graph, placement, [&](const Graph& part, bool is_on_gpu) {
    return is_on_gpu ? gpu.make_backend(part, limits) : make_cpu_backend(part, limits, options.isa, options.threads);
  });
  options.device = gpu.info().id();
  options.gpu_layers = placement.gpu_layers;
  options.speculate = options.speculate && (options.speculate_on_gpu || options.draft_model);
  if (const auto [fixed, page] = placement.needs; given.cache_size == 0 && page > 0) {
    uint64_t pages = std::max<uint64_t>((room - std::min(room, fixed)) / page, 1);
    if (backend->page_bytes() > page) pages = std::min(pages, options.cache_size / (backend->page_bytes() - page));
    options.cache_size = pages * backend->page_bytes();
  }
  return backend;
}

}  // namespace

size_t threads_or_default(size_t threads) {
  return or_default(threads, usable_cores(), kMostThreads, "the number of threads");
}

Setup set_up(const LoadedModel& model, EngineOptions options) {
  const size_t trained = model.network.context_length;
  const EngineOptions given = options;
  const bool context_given = options.context_size != 0;
  options.context_size = or_default(options.context_size, trained, kLargestContext, "the context size");
  options.batch_size = or_default(options.batch_size, kDefaultBatch, kLargestBatch, "the batch size");
  options.threads = threads_or_default(options.threads);
  if (options.cache_size == 0) options.cache_size = default_cache_size(model.checkpoint);
  if (options.context_size > trained) {
    if (model.network.learned_positions) {
      throw Error("the context size is {}, but this model knows only {} positions", options.context_size, trained);
    }
    log::warning("the context size is {}, but the model was trained on {}", options.context_size, trained);
  }

  options.isa = choose_instruction_set(options.isa);
  const std::optional<Gpu> gpu = choose_gpu(given);
  if (gpu) options.batch_size = std::min(options.batch_size, kLargestGpuBatch);
  const BackendOptions limits = {options.batch_size, std::min(options.batch_size, kMostOutputs),
                                 cache_encoding(options.cache_type)};
  std::unique_ptr<Backend> backend =
      gpu ? make_gpu_backend(*gpu, model.network.graph, limits, given, options) : nullptr;
  if (!backend) backend = make_host_backend(model.network.graph, limits, options);
  const size_t pages = options.cache_size / backend->page_bytes();
  if (pages == 0) {
    throw Error("a cache of {} is too small; the least is {}", human_bytes(options.cache_size),
                human_bytes(backend->page_bytes()));
  }
  const bool cache_limits_context = pages * kPageTokens < options.context_size;
  if (cache_limits_context) {
    options.context_size = pages * kPageTokens;
    log::write(
        context_given ? log::Level::warning : log::Level::debug,
        str("a cache of {} holds only {} tokens of context", human_bytes(options.cache_size), options.context_size));
  }
  return {options, std::move(backend), limits.most_outputs, pages, cache_limits_context};
}

}  // namespace infer
