// Vector operations for AVX2 with FMA and F16C, but for the integer dot products.
// portable.h says what each one means.
#pragma once

#ifdef INFER_AVX512_STAND_IN
#include INFER_AVX512_STAND_IN
#else
#include <immintrin.h>
#endif

#define INFER_VECTOR_BYTES 32
#include "kernels/cpu/isa/types.h"

namespace infer::cpu {
namespace {

constexpr size_t kRegisters = 16;
constexpr size_t kFloatTileRows = 6;
#define INFER_HAS_INTEGER_ATTENTION
constexpr size_t kAttentionTileVectors = 2;

INFER_INLINE __m256i raw(auto vector) { return as<__m256i>(vector); }

INFER_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

INFER_INLINE Ints round_to_ints(Floats values) { return as<Ints>(_mm256_cvtps_epi32(values)); }

INFER_INLINE void store_bytes(int8_t* to, const Ints* values) {
  const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(raw(values[0]), raw(values[1])),
                                           _mm256_packs_epi32(raw(values[2]), raw(values[3])));
  store(to, _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

INFER_INLINE Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

INFER_INLINE void store_halves(void* to, Floats values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INFER_INLINE Floats half_at(Words pairs, size_t index) {
  const __m256i apart =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  const __m256i sorted = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(raw(pairs), apart), 0xd8);
  return _mm256_cvtph_ps(index == 0 ? _mm256_castsi256_si128(sorted) : _mm256_extracti128_si256(sorted, 1));
}

INFER_INLINE RowWords<4> load_transposed(const std::byte* first, size_t stride) {
  __m256i rows[4];  // r and r + 4
  INFER_UNROLL for (size_t r = 0; r < 4; ++r) {
    rows[r] = _mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(first + r * stride)),
                                      load<__m128i>(first + (r + 4) * stride), 1);
  }
  const __m256i front[2] = {_mm256_unpacklo_epi32(rows[0], rows[1]), _mm256_unpacklo_epi32(rows[2], rows[3])};
  const __m256i back[2] = {_mm256_unpackhi_epi32(rows[0], rows[1]), _mm256_unpackhi_epi32(rows[2], rows[3])};
  return {{as<Words>(_mm256_unpacklo_epi64(front[0], front[1])), as<Words>(_mm256_unpackhi_epi64(front[0], front[1])),
           as<Words>(_mm256_unpacklo_epi64(back[0], back[1])), as<Words>(_mm256_unpackhi_epi64(back[0], back[1]))}};
}

INFER_INLINE Words joined(const EightShorts* parts) {
  return as<Words>(_mm256_set_m128i(as<__m128i>(parts[1]), as<__m128i>(parts[0])));
}

#define INFER_HAS_BLENDED_LOADS
/// The 16-bit numbers at place(0) to place(15), whose neighbours must be readable.
INFER_INLINE Words load_blended(auto place) {
  const auto lanes = [&](size_t half) INFER_INLINED {
    const auto one = [&](size_t i) INFER_INLINED { return raw(splat(load<int32_t>(place(2 * i + half) - half))); };
    const auto two = [&](size_t i) INFER_INLINED { return _mm256_blend_epi32(one(i), one(i + 1), 0xaa); };
    const auto four = [&](size_t i) INFER_INLINED { return _mm256_blend_epi32(two(i), two(i + 2), 0xcc); };
    return _mm256_blend_epi32(four(0), four(4), 0xf0);
  };
  auto both = as<Words>(_mm256_blend_epi16(lanes(0), lanes(1), 0xaa));
  asm volatile("" : "+x"(both));  // keeps the loads where they are
  return both;
}

INFER_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return as<Words>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), raw(indices)));
}

INFER_INLINE Floats look_up_floats(const float (&table)[16], Words indices) {
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load<__m256>(table), raw(indices)),
                          _mm256_permutevar8x32_ps(load<__m256>(table + 8), raw(indices)), as<__m256>(indices << 28));
}

INFER_INLINE Ints multiply_pairs(Ints a, Ints b) { return as<Ints>(_mm256_madd_epi16(raw(a), raw(b))); }

// What integer attention needs, with add_pair_products.

INFER_INLINE Floats above_floor(Floats x) { return x - _mm256_floor_ps(x); }

/// `factor` times 2 to the floor of x, which is from -126 to 0.
INFER_INLINE Floats times_two_to_floor(Floats factor, Floats x) {
  return factor * as<Floats>(as<Words>(_mm256_floor_ps(x) + (0x1p23F + 127)) << 23);
}

/// Widens 2 kLanes bytes to 16 bits each.
INFER_INLINE Ints load_signed_bytes(const int8_t* from) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}
INFER_INLINE Ints load_byte_pairs(const int8_t* from) { return as<Ints>(_mm256_cvtepi8_epi16(load<__m128i>(from))); }

INFER_INLINE auto pin(auto sums) {
  asm("" : "+x"(sums));
  return sums;
}

}  // namespace
}  // namespace infer::cpu
