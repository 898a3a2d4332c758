// 64-bit Arm with the dot-product extension, and with i8mm if the compiler is given it.
// narrow_dot.h says what Dot's members do.
#pragma once

#include "kernels/cpu/isa/neon_vectors.h"

namespace infer::cpu {
namespace {

#if defined(__clang__) && !defined(__ARM_FEATURE_MATMUL_INT8)
constexpr size_t kIntegerTileTokens = 4;  // it spills the sums of more
#else
constexpr size_t kIntegerTileTokens = 6;
#endif

template <Form F>
struct Dot : WideSums<F> {
  static constexpr int kShift = 0;
  static constexpr bool kHasStart = F.zero != 0;

  INFER_INLINE static int32_t start(int32_t front, int32_t back) { return -F.zero * (front + back); }

  INFER_INLINE static Ints step(Ints sums, Words codes, const int8_t* activations, size_t index) {
    const int8x16_t four_steps = vld1q_s8(activations + index / 4 * 16);
    switch (index % 4) {
      case 0: return pin(vdotq_laneq_s32(sums, as<int8x16_t>(codes), four_steps, 0));
      case 1: return pin(vdotq_laneq_s32(sums, as<int8x16_t>(codes), four_steps, 1));
      case 2: return pin(vdotq_laneq_s32(sums, as<int8x16_t>(codes), four_steps, 2));
      default: return pin(vdotq_laneq_s32(sums, as<int8x16_t>(codes), four_steps, 3));
    }
  }
};

#ifdef __ARM_FEATURE_MATMUL_INT8
#define INFER_HAS_PAIR_DOT
/// The dot product of two tokens with two rows over two steps. Its sums are the first token's two, then the second's.
/// A vector's rows make two such pairs, its halves.
struct PairDot {
  /// The codes of a half, given those of two steps.
  INFER_INLINE static Words codes(Words first, Words second, size_t half) {
    return half == 0 ? vzip1q_u32(first, second) : vzip2q_u32(first, second);
  }

  /// Adds step `index`, which is even, and the next.
  INFER_INLINE static Ints step(Ints sums, Words codes, const int8_t* first, const int8_t* second, size_t index) {
    const Ints tokens = join(load<Ints>(first + index / 4 * 16), load<Ints>(second + index / 4 * 16), index % 4 / 2);
    return pin(vmmlaq_s32(sums, as<int8x16_t>(tokens), as<int8x16_t>(codes)));
  }

  /// The same half of two vectors. It turns the sums of both halves into one token's, and rows' scales into a half's.
  INFER_INLINE static Ints join(Ints a, Ints b, size_t half) {
    return half == 0 ? shuffle<0, 1, 4, 5>(a, b) : shuffle<2, 3, 6, 7>(a, b);
  }
};
#endif

}  // namespace
}  // namespace infer::cpu
