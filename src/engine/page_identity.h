// What tells the pages of one model, build and machine from those of any other.
#pragma once

#include "cache/digest.h"
#include "engine/loaded_model.h"
#include "infer/engine.h"

namespace infer {

/// A hash of every weight and key of the model and its adapters, of the program's code, and of the options and CPU
/// features that change the arithmetic. It reads the whole model, with these threads. For one that is larger than
/// `most_read`, its files' sizes and times stand for the weights in them. Throws if its files have changed.
Digest page_identity(const LoadedModel& model, const EngineOptions& options, std::string_view gpu_arithmetic,
                     uint64_t most_read = 16'000'000'000);

}  // namespace infer
