// AVX-512 with VNNI and VBMI.
#pragma once

#include "kernels/cpu/isa/avx512.h"

namespace infer::cpu {
namespace {

#define INFER_HAS_BYTE_PERMUTES
/// As in unpack.h. A permute needs no mask, since it ignores two bits and the table is repeated for the other two.
INFER_INLINE Words look_up_nibbles(const uint8_t (&table)[16], Words bytes, size_t nibble) {
  return as<Words>(_mm512_permutexvar_epi8(raw(bytes >> 4 * nibble), _mm512_broadcast_i32x4(load<__m128i>(table))));
}

/// Replaces each 16-bit number of Count vectors, which is below Size. The table has the low bytes and then the high.
template <size_t Size, size_t Count>
INFER_INLINE void permute_by_bytes(const uint8_t (&table)[2][Size], Words* numbers) {
  constexpr size_t kPage = 128;  // what one permute chooses from
  constexpr __mmask64 kOdd = 0xaaaaaaaaaaaaaaaa;
  __m512i pages[Count / 2];
  __m512i bytes[Count / 2][2];
  INFER_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
    const auto first = as<Shorts>(numbers[2 * i]);
    const auto second = as<Shorts>(numbers[2 * i + 1]);
    pages[i] = _mm512_mask_blend_epi8(kOdd, raw(first >> 7), raw(second << 1));
    bytes[i][0] = bytes[i][1] = _mm512_mask_blend_epi8(kOdd, raw(first), raw(second << 8));
  }
  // A byte that is masked off stays the number that it was, until its page comes.
  INFER_UNROLL for (size_t page = 0; page < Size / kPage; ++page) {
    const std::byte* own = afresh(reinterpret_cast<const std::byte*>(table)) + page * kPage;
    INFER_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
      const __mmask64 is_here = _mm512_cmpeq_epi8_mask(pages[i], _mm512_set1_epi8(static_cast<char>(page)));
      INFER_UNROLL for (size_t half = 0; half < 2; ++half) {
        bytes[i][half] = pin(_mm512_mask2_permutex2var_epi8(load<__m512i>(own + half * Size), bytes[i][half], is_here,
                                                            load<__m512i>(own + half * Size + 64)));
      }
    }
  }
  INFER_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
    numbers[2 * i] = as<Words>(_mm512_mask_blend_epi8(kOdd, bytes[i][0], raw(as<Shorts>(bytes[i][1]) << 8)));
    numbers[2 * i + 1] = as<Words>(_mm512_mask_blend_epi8(kOdd, raw(as<Shorts>(bytes[i][0]) >> 8), bytes[i][1]));
  }
}

}  // namespace
}  // namespace infer::cpu
