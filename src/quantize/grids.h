// The encodings that the quantizer writes: what each can store, and how that becomes its bytes.
#pragma once

#include <span>
#include <vector>

#include "kernels/blocks/tensor.h"
#include "kernels/cpu/rounding.h"

namespace infer {

struct Writable {
  Encoding encoding;
  cpu::Grid grid;
  /// One block. Gives false if its scales are too large to store.
  bool (*pack)(const cpu::GroupScales* groups, const int8_t* levels, std::byte* block);
};

/// The smallest first.
std::span<const Writable> writables();

/// Those whose blocks fit the matrix's rows.
std::vector<const Writable*> targets_for(const Tensor& matrix);

/// Null for a float encoding, or one that is only read.
const Writable* find_writable(Encoding encoding);

}  // namespace infer
