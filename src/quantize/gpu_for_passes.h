// Choosing the GPU that calibration runs on.
#pragma once

#include <optional>

#include "engine/loaded_model.h"
#include "infer/engine.h"
#include "quantize/machine.h"

namespace infer {

/// The one that an engine with these options would give the model's layers. A named device that is absent is an Error.
std::optional<Gpu> gpu_for_passes(const LoadedModel& model, const EngineOptions& options, const Machine& machine);

}  // namespace infer
