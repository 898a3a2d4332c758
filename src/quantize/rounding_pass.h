// The pass that takes a text through a model a stage at a time, and rounds each stage's matrices by what it shows.
#pragma once

#include <map>
#include <string>

#include "base/progress.h"
#include "quantize/grids.h"
#include "quantize/saved_work.h"
#include "quantize/staged_model.h"

namespace infer {

struct RoundingPlan {
  std::map<std::string, const Writable*> targets;  ///< of the calibrated tensors that are to be rounded
  Sequences text;
  size_t gradient_tokens;  ///< the text starts with those whose sensitivities were measured
  /// If set, the text goes through the rounded model too, and each stage's last matrix makes up for the errors so far.
  bool corrects;
};

/// Saves each rounded tensor under its name. It goes on from whatever has been saved before.
void round_calibrated(const StagedModel& model, const RoundingPlan& plan, const SavedWork& sensitivities,
                      const SavedWork& saved, Machine& machine, const Progress& progress);

}  // namespace infer
