// Limits that several readers of weight files share.
#pragma once

#include <cstddef>

namespace infer {

constexpr size_t kMostAxes = 8;

/// Tensors may share their data, as a tied head does. Each may be copied, so all together have at most this many times
/// the bytes of their files.
constexpr size_t kMostSharing = 8;

}  // namespace infer
