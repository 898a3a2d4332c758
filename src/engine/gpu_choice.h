// Which GPUs an engine uses, if any.
#pragma once

#include <optional>

#include "backend/tested_gpu.h"
#include "engine/resources.h"
#include "infer/engine.h"

namespace infer {

/// Those that the options lead to before any test. A named device that is absent is an Error.
std::vector<GpuInfo> wanted_gpus(const EngineOptions& options);

void refuse_unknown_device(const std::string& device);

/// Whether the options keep a layer's experts on the CPU.
std::function<bool(size_t layer)> experts_on_cpu(const EngineOptions& options);

struct GpuChoice {
  TestedGpu tested;
  bool takes_layers;         ///< if not, it was measured to be slower than the CPU in decoding or in prefill
  std::vector<GpuInfo> all;  ///< that may share a model with it, and itself, in the order of a tensor split
};

/// A named device that is absent or fails its tests is an Error. With "auto" it is a warning, and the next is tried.
/// The speeds are measured in a turn of `resources`, unless that is null.
std::optional<GpuChoice> choose_gpu(const EngineOptions& options, const GpuSample& sample,
                                    Resources* resources = nullptr);

std::optional<Speeds> speeds_of(const Gpu& gpu, const GpuSample& sample, Resources* resources);

}  // namespace infer
