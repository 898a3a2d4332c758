// Where a step's time goes.
#pragma once

#include <string>
#include <vector>

#include "infer/engine.h"

namespace infer {

/// The totals of all like ops in one step.
struct OpProfile {
  std::string name;
  double seconds = 0;
  double bytes = 0;  ///< of weights or cache read
  double multiply_adds = 0;
};

struct StepShape {
  size_t tokens;
  size_t depth;     ///< the tokens before them
  bool all_logits;  ///< for as many of the tokens as a step allows, or else for the last
};

/// Averages `steps` steps, the slowest op first.
std::vector<OpProfile> profile_step(const Model& profiled, const EngineOptions& options, StepShape shape, size_t steps);

}  // namespace infer
