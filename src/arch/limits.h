// Limits that hold for every family, whichever format a model came in.
#pragma once

#include <cstddef>

namespace infer {

/// MTP heads included. Each layer looks at those before it and at whole lists, so loading is quadratic in this.
constexpr size_t kMostLayers = 4096;

}  // namespace infer
