// Integer weights as OpenVINO and Core ML store them: scale (code - zero point), with the terms in a grid of blocks.
#pragma once

#include "formats/graphs/traced.h"

namespace infer::graphs {

struct ScaledCodes {
  const Constant& codes;
  const Constant& scales;
  const Constant* zeros;  ///< of the codes' type: one, or one for each scale
  Shape shape;            ///< rows and columns
  Shape grid;             ///< of the scales
};

/// Nothing unless the types and sizes fit together.
std::optional<Weights> packed_weights(const ScaledCodes& parts);
/// Nothing unless it is a constant of floats.
std::optional<Weights> plain_weights(const Constant* constant);

}  // namespace infer::graphs
