// The pass that takes a text forward through a model and its gradients back, a layer at a time.
#pragma once

#include "base/progress.h"
#include "quantize/sensitivity.h"
#include "quantize/staged_model.h"

namespace infer {

/// Saves a Sensitivity for each use of a calibrated tensor. It goes on from whatever has been saved before.
void measure_sensitivities(const StagedModel& model, const Sequences& text, bool estimates_costs,
                           const SavedWork& saved, Machine& machine, const Progress& progress);

/// Under which it is saved.
std::string sensitivity_name(const Use& use);

}  // namespace infer
