// Vector operations for 64-bit Arm, but for the integer dot product. portable.h says what each one means.
#pragma once

#include <arm_neon.h>

#include "kernels/cpu/isa/four_lanes.h"

namespace infer::cpu {
namespace {

constexpr size_t kRegisters = 32;
constexpr size_t kStreamTokens = 4;
constexpr size_t kFloatTileRows = 8;

INFER_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

#define INFER_HAS_LANE_OPERANDS  // a multiplication can take any lane of a vector for a whole one

INFER_INLINE Ints round_to_ints(Floats values) { return vcvtnq_s32_f32(values); }

INFER_INLINE Floats half_at(Words pairs, size_t index) {
  return vcvt_f32_f16(vreinterpret_f16_u16(index == 0 ? vmovn_u32(pairs) : vshrn_n_u32(pairs, 16)));
}

INFER_INLINE Floats load_halves(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }

INFER_INLINE void store_halves(void* to, Floats values) { store(to, vcvt_f16_f32(values)); }

INFER_INLINE Ints load_signed_bytes(const int8_t* from) {
  const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(from)));
  return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

INFER_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return as<Words>(vqtbl1q_u8(vld1q_u8(table), as<uint8x16_t>(indices)));
}

INFER_INLINE Floats look_up_floats(const float (&table)[16], Words indices) {
  const Words bytes = (indices & 15) * 0x04040404 + 0x03020100;
  return as<Floats>(vqtbl4q_u8(load<uint8x16x4_t>(table), as<uint8x16_t>(bytes)));
}

INFER_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  const auto left = as<int16x8_t>(a);
  const auto right = as<int16x8_t>(b);
  return sums + vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
}

INFER_INLINE auto pin(auto sums) {
  asm("" : "+w"(sums));
  return sums;
}

}  // namespace
}  // namespace infer::cpu
