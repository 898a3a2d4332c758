// What attention in floats and in integers share.
// One head's part of a page is its keys and then its values. If those are integers, each position's key scale and then
// each one's value scale follow.
#pragma once

#include <type_traits>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

template <class Element>
constexpr bool kIsScaled = std::is_integral_v<Element>;

template <class Element>
size_t page_bytes(size_t head_size) {
  return 2 * kPagePositions * (head_size * sizeof(Element) + (kIsScaled<Element> ? sizeof(float) : 0));
}

/// Of the keys (0) or the values (1).
template <class Element>
INFER_INLINE const float* scales_of(const std::byte* page, size_t head_size, size_t which) {
  return reinterpret_cast<const float*>(page + 2 * kPagePositions * head_size * sizeof(Element)) +
         which * kPagePositions;
}

template <size_t Distance = 1>
INFER_INLINE Floats mix_lanes(Floats values) {
  if constexpr (Distance == kLanes) {
    return values;
  } else {
    const Ints is_second = (lane_numbers() & static_cast<int32_t>(Distance)) != 0;
    return mix_lanes<2 * Distance>(swap_lanes<Distance>(values) + (is_second ? -values : values));
  }
}

/// The Hadamard transform of each of the longest runs that are a power of two. It keeps dot products, and spreads the
/// few large features of a head over all of them, so that one scale serves the head.
inline void mix(float* head, size_t head_size) {
  const size_t run = head_size & -head_size;
  const float factor = 1 / __builtin_sqrtf(static_cast<float>(run));
  for (size_t i = 0; i < head_size; i += kLanes) store(head + i, mix_lanes(load<Floats>(head + i) * factor));
  for (size_t distance = kLanes; distance < run; distance *= 2) {
    for (size_t i = 0; i < head_size; i += kLanes) {
      if ((i & distance) != 0) continue;
      const auto first = load<Floats>(head + i);
      const auto second = load<Floats>(head + i + distance);
      store(head + i, first + second);
      store(head + i + distance, first - second);
    }
  }
}

/// A softmax over no positions is all zeros.
inline void merge_softmax(const float* part, size_t head_size, float* whole) {
  if (part[1] == 0) return;
  if (whole[1] == 0) whole[0] = part[0];
  const float peak = larger(whole[0], part[0]);
  const Floats factors = exp_of_negative(Floats{whole[0] - peak, part[0] - peak});
  whole[0] = peak;
  whole[1] = whole[1] * factors[0] + part[1] * factors[1];
  for (size_t i = kSoftmaxHeader; i < kSoftmaxHeader + head_size; i += kLanes) {
    store(whole + i, multiply_add(load<Floats>(part + i), splat(factors[1]), load<Floats>(whole + i) * factors[0]));
  }
}

}  // namespace
}  // namespace infer::cpu
