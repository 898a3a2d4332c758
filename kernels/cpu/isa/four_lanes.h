// What the compiler's own vector types do well on any CPU with 16-byte vectors.
#pragma once

#define INFER_VECTOR_BYTES 16
#include "kernels/cpu/isa/types.h"

namespace infer::cpu {
namespace {

/// Sixteen bytes from each of kLanes rows.
INFER_INLINE RowWords<4> load_transposed(const std::byte* first, size_t stride) {
  const Words rows[4] = {load<Words>(first), load<Words>(first + stride), load<Words>(first + 2 * stride),
                         load<Words>(first + 3 * stride)};
  const auto low = [](Words a, Words b) INFER_INLINED { return shuffle<0, 4, 1, 5>(a, b); };
  const auto high = [](Words a, Words b) INFER_INLINED { return shuffle<2, 6, 3, 7>(a, b); };
  const Words front[2] = {low(rows[0], rows[2]), low(rows[1], rows[3])};
  const Words back[2] = {high(rows[0], rows[2]), high(rows[1], rows[3])};
  return {{low(front[0], front[1]), high(front[0], front[1]), low(back[0], back[1]), high(back[0], back[1])}};
}

/// One vector of kLanes / 4 parts.
INFER_INLINE Words joined(const EightShorts* parts) { return as<Words>(parts[0]); }

/// Stores 32 values that each fit a signed byte.
INFER_INLINE void store_bytes(int8_t* to, const Ints* values) {
  for (size_t i = 0; i < 32; ++i) to[i] = static_cast<int8_t>(values[i / kLanes][i % kLanes]);
}

}  // namespace
}  // namespace infer::cpu
