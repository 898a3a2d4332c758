#include "engine/gpu_choice.h"

#include "backend/tested_gpu.h"
#include "base/error.h"
#include "base/log.h"

namespace infer {
namespace {

bool chooses_cpu(const EngineOptions& options) { return options.device != "auto" || options.isa != "auto"; }

}  // namespace

std::optional<GpuInfo> wanted_gpu(const EngineOptions& options) {
  if (names_gpu(options.device)) {
    const GpuInfo named = find_gpu(options.device);
    return options.gpu_layers == 0U ? std::nullopt : std::optional(named);
  }
  return options.gpu_layers == 0U || chooses_cpu(options) ? std::nullopt : best_real_gpu();
}

void refuse_unknown_device(const std::string& device) {
  if (device != "auto" && device != "cpu" && device != "reference" && !names_gpu(device))
    throw UsageError("{}", no_such_device(device));
}

std::function<bool(size_t layer)> experts_on_cpu(const EngineOptions& options) {
  if (options.cpu_experts) return [](size_t /*layer*/) { return true; };
  return options.cpu_experts_in;
}

std::optional<Gpu> choose_gpu(const EngineOptions& options, const std::set<std::string>& subjects) {
  const std::optional<GpuInfo> wanted = wanted_gpu(options);
  if (!wanted && options.gpu_layers.value_or(0) > 0) {
    log::warning("{}", chooses_cpu(options)
                           ? "the number of GPU layers does nothing, since the CPU was chosen"
                           : "there is no GPU, so all layers run on the CPU; `infer devices` says why");
  }
  if (!wanted) return std::nullopt;
  try {
    return open_tested(*wanted, subjects);
  } catch (const Error& error) {
    if (names_gpu(options.device)) throw;
    log::warning("the CPU is used, because {}", error.what());
    return std::nullopt;
  }
}

}  // namespace infer
