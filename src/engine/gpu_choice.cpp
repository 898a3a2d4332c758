#include "engine/gpu_choice.h"

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace infer {
namespace {

bool chooses_cpu(const EngineOptions& options) { return options.device != "auto" || options.isa != "auto"; }

std::vector<GpuInfo> named_gpus(const std::string& names) {
  std::vector<GpuInfo> gpus;
  for (const std::string_view name : split(names, ',')) {
    if (!names_gpu(name)) throw UsageError("{}", no_such_device(name));
    GpuInfo gpu = find_gpu(name);
    if (std::ranges::count(gpus, gpu.id(), &GpuInfo::id) > 0)
      throw UsageError("the device {} is named twice", gpu.id());
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

/// Those that were named, or else the discrete ones of its API by their numbers.
std::vector<GpuInfo> gpus_beside(const GpuInfo& first, const EngineOptions& options) {
  if (options.device != "auto" && options.device != first.api) return named_gpus(options.device);
  if (first.kind != GpuInfo::Kind::discrete) return {first};
  std::vector<GpuInfo> gpus = real_gpus(first.api);
  std::erase_if(gpus, [](const GpuInfo& gpu) { return gpu.kind != GpuInfo::Kind::discrete; });
  std::ranges::sort(gpus, {}, &GpuInfo::number);
  return gpus;
}

/// What is too large to be timed is too large for a small integrated GPU as well.
bool is_faster(const Gpu& gpu, const GpuSample& sample, Resources* resources) {
  const std::optional<Speeds> speeds = speeds_of(gpu, sample, resources);
  if (!speeds) return gpu.info().kind == GpuInfo::Kind::discrete;
  const double decode = speeds->gpu_decode / speeds->cpu_decode;
  const double prefill = speeds->gpu_prefill / speeds->cpu_prefill;
  const bool wins = decode >= 1 && prefill >= 1;
  log::write(
      wins ? log::Level::debug : log::Level::info,
      str("{} decodes at {:.2f} times the CPU's speed and prefills at {:.2f} times{}", gpu.info().name, decode, prefill,
          wins ? ""
               : ", so the model stays on the CPU; -ngl all puts it there anyway, and after `infer selftest` it is "
                 "timed again"));
  return wins;
}

/// CUDA's devices come first, and other drivers are loaded only if none of those will do.
std::optional<GpuChoice> choose_any(const EngineOptions& options, const GpuSample& sample, Resources* resources) {
  std::set<std::string> tried;
  std::string complaint;
  for (const char* api : {"cuda", ""}) {
    for (const GpuInfo& info : real_gpus(api)) {
      if (!tried.insert(info.id()).second) continue;
      try {
        const TestedGpu tested = open_tested(info, sample);
        const bool is_asked_for = options.gpu_layers || !options.tensor_split.empty();
        GpuChoice choice = {tested, is_asked_for || is_faster(tested.gpu, sample, resources),
                            gpus_beside(info, options)};
        if (!complaint.empty()) log::warning("{} is used, because {}", info.id(), complaint);
        return choice;
      } catch (const Error& error) {
        if (complaint.empty()) complaint = error.what();
      }
    }
  }
  if (!complaint.empty()) {
    log::warning("the CPU is used, because {}", complaint);
  } else if (options.gpu_layers) {
    log::warning("there is no GPU, so all layers run on the CPU; `infer devices` says why");
  }
  return std::nullopt;
}

}  // namespace

std::vector<GpuInfo> wanted_gpus(const EngineOptions& options) {
  std::optional<GpuInfo> first;
  if (names_gpu(options.device)) first = named_gpus(options.device).front();
  if (!first && options.gpu_layers != 0U && !chooses_cpu(options)) first = best_real_gpu();
  return first && options.gpu_layers != 0U ? gpus_beside(*first, options) : std::vector<GpuInfo>();
}

void refuse_unknown_device(const std::string& device) {
  if (device != "auto" && device != "cpu" && device != "reference" && !names_gpu(device))
    throw UsageError("{}", no_such_device(device));
}

std::function<bool(size_t layer)> experts_on_cpu(const EngineOptions& options) {
  if (options.cpu_experts) return [](size_t /*layer*/) { return true; };
  return options.cpu_experts_in;
}

std::optional<GpuChoice> choose_gpu(const EngineOptions& options, const GpuSample& sample, Resources* resources) {
  if (names_gpu(options.device)) {
    const GpuInfo first = named_gpus(options.device).front();
    if (options.gpu_layers == 0U) return std::nullopt;
    return GpuChoice{open_tested(first, sample), true, gpus_beside(first, options)};
  }
  if (options.gpu_layers == 0U) return std::nullopt;
  if (!chooses_cpu(options)) return choose_any(options, sample, resources);
  if (options.gpu_layers) log::warning("the number of GPU layers does nothing, since the CPU was chosen");
  return std::nullopt;
}

std::optional<Speeds> speeds_of(const Gpu& gpu, const GpuSample& sample, Resources* resources) {
  std::optional<Resources::Turn> turn;
  if (resources != nullptr) turn.emplace(*resources, nullptr);
  return sample.speeds(gpu);
}

}  // namespace infer
