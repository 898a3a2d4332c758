// A model as calibration sees it.
#pragma once

#include <string>
#include <vector>

#include "engine/loaded_model.h"
#include "quantize/uses.h"

namespace infer {

/// Gives back the memory of the mapped weights that have been read.
void forget_weights(const Checkpoint& checkpoint);

/// The model must outlive it.
struct StagedModel {
  explicit StagedModel(const LoadedModel& model);

  /// Of the calibrated tensors.
  std::vector<Use> uses(const Stage& stage) const;
  /// Copies of the stage's matrices, for a pass that need not be exact.
  Substitutes fast_matrices(const Stage& stage, const Machine& machine) const;
  void forget_weights() const { infer::forget_weights(checkpoint); }

  const Checkpoint& checkpoint;
  Graph graph;                     ///< unfused
  std::vector<std::string> names;  ///< of the calibrated tensors
};

}  // namespace infer
