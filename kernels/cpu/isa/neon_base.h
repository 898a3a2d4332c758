// 64-bit Arm without dot products, as in a Raspberry Pi 4. narrow_dot.h says what Dot's members do.
#pragma once

#include "kernels/cpu/isa/neon_vectors.h"

namespace infer::cpu {
namespace {

constexpr size_t kIntegerTileTokens = 4;

/// Each of a step's sixteen products has its own 16-bit sum.
template <Form F>
struct Dot {
  struct Run {
    int16x8_t front, back;  ///< two rows each
  };

  static constexpr int kShift = -F.zero;
  static constexpr size_t kRun = smaller(F.steps(), 2 * narrow_run(F));
  static constexpr bool kHasStart = false;

  INFER_INLINE static int32_t start(int32_t /*front*/, int32_t /*back*/) { return 0; }

  INFER_INLINE static Run step(Run sums, Words codes, const int8_t* group, size_t index) {
    const auto own = as<int8x16_t>(codes);
    const auto activations = as<int8x16_t>(splat(load<int32_t>(group + 4 * index)));
    if (index % kRun == 0)
      return {vmull_s8(vget_low_s8(own), vget_low_s8(activations)), vmull_high_s8(own, activations)};
    return {pin(vmlal_s8(sums.front, vget_low_s8(own), vget_low_s8(activations))),
            pin(vmlal_high_s8(sums.back, own, activations))};
  }

  INFER_INLINE static Ints group_scale(Words bytes, size_t index) { return byte_at(bytes, index); }

  INFER_INLINE static Ints widen(Run sums) {
    if constexpr (narrow_run(F) == F.steps()) return vpaddlq_s16(vpaddq_s16(sums.front, sums.back));
    return vpaddq_s32(vpaddlq_s16(sums.front), vpaddlq_s16(sums.back));
  }

  INFER_INLINE static Ints add_scaled(Ints total, Run sums, Ints scale) { return total + widen(sums) * scale; }
};

}  // namespace
}  // namespace infer::cpu
