// AVX2 with FMA and F16C.
#pragma once

#include "kernels/cpu/isa/avx2_vectors.h"

namespace infer::cpu {
namespace {

constexpr size_t kStreamTokens = 4;
constexpr size_t kIntegerTileTokens = 4;

INFER_INLINE Ints multiply_bytes(Words codes, Ints activations) {
  return as<Ints>(_mm256_maddubs_epi16(raw(codes), raw(activations)));
}

INFER_INLINE Ints multiply_signed_bytes(Words codes, Ints activations) {
  return as<Ints>(_mm256_maddubs_epi16(_mm256_abs_epi8(raw(codes)), _mm256_sign_epi8(raw(activations), raw(codes))));
}

INFER_INLINE Ints byte_as_pair(Words bytes, size_t index) {
  const Words own = Words{0, 4, 8, 12, 0, 4, 8, 12} + static_cast<uint32_t>(index);
  return as<Ints>(_mm256_srai_epi16(_mm256_shuffle_epi8(raw(bytes), raw(own * 0x01010101)), 8));
}

}  // namespace
}  // namespace infer::cpu

#include "kernels/cpu/isa/narrow_dot.h"
