// Core ML's compressed weights: integers with scales, palettes, and either within the other.
#pragma once

#include "formats/graphs/traced.h"

namespace infer::graphs {

std::optional<Weights> find_coreml_weights(const Matcher& matcher, Name value);

}  // namespace infer::graphs
