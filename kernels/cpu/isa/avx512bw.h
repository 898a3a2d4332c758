// AVX-512 without VNNI, as in Skylake servers.
#pragma once

#include "kernels/cpu/isa/avx512_vectors.h"

namespace infer::cpu {
namespace {

constexpr size_t kStreamTokens = 2;
constexpr size_t kIntegerTileTokens = 4;

INFER_INLINE Ints multiply_bytes(Words codes, Ints activations) {
  return as<Ints>(_mm512_maddubs_epi16(raw(codes), raw(activations)));
}

INFER_INLINE Ints multiply_signed_bytes(Words codes, Ints activations) {
  const __m512i turned =
      _mm512_mask_sub_epi8(raw(activations), _mm512_movepi8_mask(raw(codes)), raw(Ints{}), raw(activations));
  return as<Ints>(_mm512_maddubs_epi16(_mm512_abs_epi8(raw(codes)), turned));
}

INFER_INLINE Ints byte_as_pair(Words bytes, size_t index) {
  const Words own = Words{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + static_cast<uint32_t>(index);
  return as<Ints>(as<SignedShorts>(_mm512_shuffle_epi8(raw(bytes), raw(own * 0x01010101))) >> 8);
}

}  // namespace
}  // namespace infer::cpu

#include "kernels/cpu/isa/narrow_dot.h"
