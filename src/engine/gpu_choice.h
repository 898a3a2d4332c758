// Which GPU an engine uses, if any.
#pragma once

#include <optional>

#include "backend/gpu.h"
#include "backend/selftest.h"
#include "infer/engine.h"

namespace infer {

/// The one that the options lead to, before any test. A named device that is absent is an Error.
std::optional<GpuInfo> wanted_gpu(const EngineOptions& options);

void refuse_unknown_device(const std::string& device);

/// Whether the options keep a layer's experts on the CPU.
std::function<bool(size_t layer)> experts_on_cpu(const EngineOptions& options);

/// One that has passed the checks of the subjects. A named device that is absent or fails them is an Error; with "auto"
/// it is a warning, and the CPU is used.
std::optional<Gpu> choose_gpu(const EngineOptions& options, const std::set<std::string>& subjects);

}  // namespace infer
