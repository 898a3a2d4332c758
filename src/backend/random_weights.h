// Valid random weights in any encoding, for the self-test, tests and benchmarks.
#pragma once

#include <cstdint>

#include "kernels/blocks/tensor.h"

namespace infer {

/// Codes and group scales are uniformly random, and the block scales give a mean near 0 and a deviation near
/// `deviation`. The rows are computed when read.
Tensor random_tensor(std::string name, Shape shape, Encoding encoding, float deviation, uint64_t seed);

/// Writes one block's own scales, and leaves its other bytes alone.
void set_block_scale(Encoding encoding, std::byte* block, float scale);

}  // namespace infer
