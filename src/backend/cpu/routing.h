// Choosing a token's experts.
#pragma once

#include <span>

#include "graph/ops.h"

namespace infer::cpu {

/// Writes a row of the op's output, with the best expert first. `own` has room for two numbers for each expert.
/// `preset` may be null.
void route(const Route& op, std::span<const float> logits, const float* preset, float* own, float* output);

}  // namespace infer::cpu
