// The integer dot product for instruction sets that multiply unsigned by signed bytes straight into 32-bit lanes.
// Their header defines add_byte_products, add_pair_products and pin before including this. narrow_dot.h says what the
// members do.
#pragma once

#include "kernels/cpu/isa/types.h"

namespace infer::cpu {
namespace {

template <Form F>
struct Dot : WideSums<F> {
  static constexpr int kShift = F.is_signed ? 128 : 0;
  static constexpr int kZero = F.zero + kShift;
  static constexpr bool kHasStart = kZero != 0;

  INFER_INLINE static int32_t start(int32_t front, int32_t back) { return -kZero * (front + back); }

  INFER_INLINE static Ints step(Ints sums, Words codes, const int8_t* activations, size_t index) {
    return pin(add_byte_products(sums, codes, splat(load<int32_t>(activations + 4 * index))));
  }

#ifdef __AVX512VNNI__
  /// The same, if no other step needs these activations. GCC would spend an instruction on broadcasting them.
  INFER_INLINE static Ints sole_step(Ints sums, Words codes, const int8_t* activations, size_t index) {
    const auto& four = *reinterpret_cast<const int8_t(*)[4]>(activations + 4 * index);
    asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(codes), "m"(four));
    return sums;
  }
#endif

  /// If a group's sums fit 16 bits, scaling and adding them is one instruction. On Intel's cores it would be three.
  static constexpr bool kIsShort = F.group * INT8_MAX * larger(F.zero, F.largest - F.zero) <= INT16_MAX;

  INFER_INLINE static Ints group_scale(Words bytes, size_t index) {
    return byte_at(bytes, index) & (kIsShort ? 0xffff : -1);
  }

  INFER_INLINE static Ints add_scaled(Ints total, Ints sums, Ints scale) {
    return kIsShort ? add_pair_products(total, sums, scale) : total + sums * scale;
  }
};

}  // namespace
}  // namespace infer::cpu
