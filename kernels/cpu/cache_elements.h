// The elements that a cache can hold, and how a head is rounded to integers.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

/// Four signed bits. Two share a byte, the first in its low half.
struct Nibble {};

template <class Element>
constexpr size_t kElementBits = 8 * sizeof(Element);
template <>
[[maybe_unused]] constexpr size_t kElementBits<Nibble> = 4;

/// Each position of a head has a scale.
INFER_INLINE bool is_scaled(CacheElement element) { return element <= CacheElement::int16; }

INFER_INLINE const float* scales_of(const std::byte* page, const CachedPart& part) {
  return reinterpret_cast<const float*>(page + part.scales);
}

INFER_INLINE void put_nibble(std::byte& pair, size_t which, int32_t code) {
  pair = (pair & std::byte(0xf0 >> (4 * which))) | std::byte((code & 15) << (4 * which));
}

/// Calls put(feature, code) in order.
INFER_INLINE void round_head(const float* head, size_t head_size, float factor, auto put) {
  for (size_t i = 0; i < head_size; i += kLanes) {
    int32_t codes[kLanes];
    store(codes, round_to_ints(load<Floats>(head + i) * factor));
    for (size_t lane = 0; lane < kLanes; ++lane) put(i + lane, codes[lane]);
  }
}

/// These two do the same, and give the scale.
INFER_INLINE float round_to_bytes(const float* head, size_t head_size, auto put) {
  const Scaling scaling = scale_to_peak(head, head_size, INT8_MAX);
  round_head(head, head_size, scaling.inverse, put);
  return scaling.scale;
}

/// The largest magnitude gets the code -8, which has no opposite. The scale is then fitted by least squares.
INFER_INLINE float round_to_nibbles(const float* head, size_t head_size, auto put) {
  const Scaling scaling = scale_to_peak(head, head_size, 8);
  float peak = 0;
  for (size_t i = 0; i < head_size; ++i) peak = head[i] * head[i] > peak * peak ? head[i] : peak;
  float products = 0;
  float squares = 0;
  round_head(head, head_size, peak > 0 ? -scaling.inverse : scaling.inverse, [&](size_t i, int32_t nearest) {
    const int32_t code = larger(-8, smaller(nearest, 7));
    products += head[i] * static_cast<float>(code);
    squares += static_cast<float>(code * code);
    put(i, code);
  });
  return squares > 0 ? products / squares : scaling.scale;
}

}  // namespace
}  // namespace infer::cpu
