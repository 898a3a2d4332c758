// Vector operations for AVX-512 F, BW, DQ and VL, but for the integer dot products.
// portable.h says what each one means.
#pragma once

#ifdef INFER_AVX512_STAND_IN
#include INFER_AVX512_STAND_IN
#else
#if !defined(__clang__) && __GNUC__ < 13  // it warns of its own intrinsics
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#endif

#define INFER_VECTOR_BYTES 64
#include "kernels/cpu/isa/types.h"

namespace infer::cpu {
namespace {

constexpr size_t kRegisters = 32;
constexpr size_t kFloatTileRows = 8;
#define INFER_HAS_INTEGER_ATTENTION
constexpr size_t kAttentionTileVectors = 4;

INFER_INLINE __m512i raw(auto vector) { return as<__m512i>(vector); }

INFER_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

INFER_INLINE Ints round_to_ints(Floats values) { return as<Ints>(_mm512_cvtps_epi32(values)); }

INFER_INLINE void store_bytes(int8_t* to, const Ints* values) {
  store(to, _mm512_cvtsepi32_epi8(raw(values[0])));
  store(to + kLanes, _mm512_cvtsepi32_epi8(raw(values[1])));
}

INFER_INLINE Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }

INFER_INLINE void store_halves(void* to, Floats values) {
  store(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INFER_INLINE Floats half_at(Words pairs, size_t index) {
  return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(raw(pairs >> 16 * index)));
}

/// The same address, which the compiler must take for a new one. Otherwise it keeps what it derives from it, and
/// spills that.
INFER_INLINE const std::byte* afresh(const std::byte* address) {
  asm volatile("" : "+r"(address));
  return address;
}

/// Transposes four by four words within each 16 bytes.
INFER_INLINE RowWords<4> transposed_quads(const __m512i (&rows)[4]) {
  const __m512i front[2] = {_mm512_unpacklo_epi32(rows[0], rows[1]), _mm512_unpacklo_epi32(rows[2], rows[3])};
  const __m512i back[2] = {_mm512_unpackhi_epi32(rows[0], rows[1]), _mm512_unpackhi_epi32(rows[2], rows[3])};
  return {{as<Words>(_mm512_unpacklo_epi64(front[0], front[1])), as<Words>(_mm512_unpackhi_epi64(front[0], front[1])),
           as<Words>(_mm512_unpacklo_epi64(back[0], back[1])), as<Words>(_mm512_unpackhi_epi64(back[0], back[1]))}};
}

INFER_INLINE RowWords<4> load_transposed(const std::byte* first, size_t stride) {
  __m512i rows[4];  // r, r + 4, r + 8 and r + 12
  INFER_UNROLL for (size_t r = 0; r < 4; ++r, first += stride) {
    first = afresh(first);
    rows[r] = _mm512_broadcast_i32x4(load<__m128i>(first));
    rows[r] = _mm512_inserti32x4(rows[r], load<__m128i>(first + 4 * stride), 1);
    rows[r] = _mm512_inserti32x4(rows[r], load<__m128i>(first + 8 * stride), 2);
    rows[r] = _mm512_inserti32x4(rows[r], load<__m128i>(first + 12 * stride), 3);
  }
  return transposed_quads(rows);
}

#define INFER_HAS_WIDE_TRANSPOSE
/// The same for 32 bytes, with half as many loads.
INFER_INLINE RowWords<8> load_wide_transposed(const std::byte* first, size_t stride) {
  Words rows[8];  // r and r + 4, then r + 8 and r + 12
  INFER_UNROLL for (size_t r = 0; r < 4; ++r, first += stride) {
    first = afresh(first);
    const auto two = [&](size_t row) INFER_INLINED {
      return as<Words>(_mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(first + row * stride)),
                                          load<__m256i>(first + (row + 4) * stride), 1));
    };
    rows[r] = two(0);
    rows[r + 4] = two(8);
  }
  RowWords<8> all;
  INFER_UNROLL for (size_t half = 0; half < 2; ++half) {
    __m512i quads[4];
    INFER_UNROLL for (size_t r = 0; r < 4; ++r) {
      quads[r] = half == 0 ? _mm512_shuffle_i32x4(raw(rows[r]), raw(rows[r + 4]), 0x88)
                           : _mm512_shuffle_i32x4(raw(rows[r]), raw(rows[r + 4]), 0xdd);
    }
    const RowWords<4> some = transposed_quads(quads);
    INFER_UNROLL for (size_t i = 0; i < 4; ++i) all.at[4 * half + i] = some.at[i];
  }
  return all;
}

INFER_INLINE Words joined(const EightShorts* parts) {
  const auto two = [&](size_t i)
                       INFER_INLINED { return _mm256_set_m128i(as<__m128i>(parts[i + 1]), as<__m128i>(parts[i])); };
  return as<Words>(_mm512_inserti64x4(_mm512_castsi256_si512(two(0)), two(2), 1));
}

INFER_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return as<Words>(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), raw(indices)));
}

INFER_INLINE Floats look_up_floats(const float (&table)[16], Words indices) {
  return as<Floats>(_mm512_permutexvar_epi32(raw(indices), load<__m512i>(table)));
}

INFER_INLINE Ints multiply_pairs(Ints a, Ints b) { return as<Ints>(_mm512_madd_epi16(raw(a), raw(b))); }

// What integer attention needs, as in avx2_vectors.h.

INFER_INLINE Floats above_floor(Floats x) { return _mm512_reduce_ps(x, _MM_FROUND_FLOOR | _MM_FROUND_NO_EXC); }

INFER_INLINE Floats times_two_to_floor(Floats factor, Floats x) { return _mm512_scalef_ps(factor, x); }

INFER_INLINE Ints load_signed_bytes(const int8_t* from) { return as<Ints>(_mm512_cvtepi8_epi32(load<__m128i>(from))); }
INFER_INLINE Ints load_byte_pairs(const int8_t* from) { return as<Ints>(_mm512_cvtepi8_epi16(load<__m256i>(from))); }

#define INFER_HAS_PERMUTES
/// Replaces each 16-bit number, which is below Size.
template <size_t Size>
INFER_INLINE Words permute_shorts(const uint16_t* table, Words indices) {
  if constexpr (Size == 64) {
    return as<Words>(_mm512_permutex2var_epi16(load<__m512i>(table), raw(indices), load<__m512i>(table + 32)));
  } else {
    return as<Words>(_mm512_mask_blend_epi16(_mm512_test_epi16_mask(raw(indices), _mm512_set1_epi16(Size / 2)),
                                             raw(permute_shorts<Size / 2>(table, indices)),
                                             raw(permute_shorts<Size / 2>(table + Size / 2, indices))));
  }
}

INFER_INLINE auto pin(auto sums) {
#ifdef __AVX512F__
  asm("" : "+v"(sums));
#endif
  return sums;
}

}  // namespace
}  // namespace infer::cpu
