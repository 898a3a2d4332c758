// What attention in floats and in integers share.
#pragma once

#include <type_traits>

#include "kernels/cpu/cache_elements.h"

namespace infer::cpu {
namespace {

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

/// If the values are the keys, calls work(keys, scratch) for each page that a row sees, to lay them out as values.
INFER_INLINE void for_pages_of_shared_keys(const AttentionChunk& chunk, auto work) {
  if (!chunk.head.values_are_keys) return;
  const size_t end = chunk.visible[chunk.rows - 1].end;
  for (size_t page = chunk.visible[0].begin / kPagePositions; page * kPagePositions < end; ++page)
    work(chunk.pages[page] + chunk.head.keys.elements, chunk.scratch + page * kPagePositions * chunk.head.size);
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
