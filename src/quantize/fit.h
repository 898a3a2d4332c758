// The largest file that runs within a machine's memory.
#pragma once

#include "infer/engine.h"
#include "quantize/quantizer.h"

namespace infer {

/// For the discrete GPUs that the options lead to, or else for the machine, with room for the options' context. It goes
/// by all their memory, and not by what is free now, so that a stopped run chooses the same size again. It says what it
/// has found, and throws if there is no room.
Budget fitting_budget(const LoadedModel& model, const EngineOptions& options);

}  // namespace infer
