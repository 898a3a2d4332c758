// AVX-512 and AVX-VNNI on a CPU that has only AVX2, so that their kernels are tested everywhere. SIMDe supplies the
// instructions; the conversions that Debian 12's version lacks are made of simpler ones.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/setzero.h>  // first, since the others use it without including it

#include <simde/x86/avx512/abs.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmpeq.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sub.h>
#include <simde/x86/avx512/test.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#include "kernels/blocks/half.h"

namespace infer::test {
namespace {

/// Applies `convert` to each half of a vector.
template <class To, class FromHalf, class From>
To by_halves(From whole, auto convert) {
  struct Before {
    FromHalf halves[2];
  };
  struct After {
    decltype(convert(FromHalf{})) halves[2];
  };
  const auto before = __builtin_bit_cast(Before, whole);
  return __builtin_bit_cast(To, (After{{convert(before.halves[0]), convert(before.halves[1])}}));
}

inline __m128i low_shorts(__m256i words) {
  words = _mm256_and_si256(words, _mm256_set1_epi32(0xffff));
  return _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
}

using Floats16 [[gnu::vector_size(64)]] = float;
using Words16 [[gnu::vector_size(64)]] = uint32_t;
using BFloats32 [[gnu::vector_size(64)]] = uint16_t;

/// As Intel's manual has it: the odd product first. Products of BF16 numbers are exact in a float.
inline Floats16 add_bfloat_products(Floats16 sums, BFloats32 a, BFloats32 b) {
  const auto part = [](BFloats32 pairs, int shift) {
    return __builtin_bit_cast(Floats16, __builtin_bit_cast(Words16, pairs) << shift & 0xffff0000);
  };
  return sums + part(a, 0) * part(b, 0) + part(a, 16) * part(b, 16);
}

inline Floats16 above_floor(Floats16 x, int /*mode*/) {
  for (int i = 0; i < 16; ++i) x[i] -= __builtin_floorf(x[i]);
  return x;
}

inline Floats16 times_two_to_floor(Floats16 factor, Floats16 x) {
  for (int i = 0; i < 16; ++i) factor[i] *= __builtin_exp2f(__builtin_floorf(x[i]));
  return factor;
}

inline BFloats32 to_bfloats(Floats16 back, Floats16 front) {
  BFloats32 all{};
  for (int i = 0; i < 32; ++i) all[i] = BFloat::from(i < 16 ? front[i] : back[i - 16]).bits;
  return all;
}

}  // namespace
}  // namespace infer::test

#undef _mm512_madd_epi16  // its alias has the wrong parameters
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#undef _mm512_reduce_ps
#undef _mm512_scalef_ps
#define _mm512_reduce_ps test::above_floor
#define _mm512_scalef_ps test::times_two_to_floor
#define __m512bh test::BFloats32
#define _mm512_dpbf16_ps test::add_bfloat_products
#define _mm512_cvtne2ps_pbh test::to_bfloats

#undef _mm512_cvtps_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtps_epi32(a) test::by_halves<__m512i, __m256>(a, [](__m256 h) { return _mm256_cvtps_epi32(h); })
#define _mm512_cvtph_ps(a) test::by_halves<__m512, __m128i>(a, [](__m128i h) { return _mm256_cvtph_ps(h); })
#define _mm512_cvtps_ph(a, mode) test::by_halves<__m256i, __m256>(a, [](__m256 h) { return _mm256_cvtps_ph(h, mode); })
#define _mm512_cvtepi32_epi16(a) test::by_halves<__m256i, __m256i>(a, test::low_shorts)
#define _mm512_cvtepi8_epi32(a) \
  test::by_halves<__m512i, int64_t>(a, [](int64_t h) { return _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(h)); })
