// Putting a model on GPUs: which layers go where, and how much cache they leave room for.
#pragma once

#include "engine/setup.h"

namespace infer {

/// Leaves the backend null if no GPU is of use. Lowers a cache size that was not given to what the GPUs hold.
void use_gpus(const LoadedModel& model, const EngineOptions& given, Setup& setup);

}  // namespace infer
