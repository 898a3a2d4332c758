// One head's part of a cache page, for attention in floats: keys as features x positions, then values as positions x
// features. Each is cut into bands of 16 columns, stored one after the other, so that both products are the same
// sequential loop.
#pragma once

#include "kernels/cpu/attention.h"

namespace infer::cpu {
namespace {

constexpr size_t kBand = kHeadStep;

INFER_INLINE Floats load_elements(const float* from) { return load<Floats>(from); }
INFER_INLINE Floats load_elements(const Half* from) { return load_halves(from); }
#ifndef INFER_HAS_INTEGER_ATTENTION
INFER_INLINE Floats load_elements(const int8_t* from) { return load_signed_bytes(from); }
#endif

INFER_INLINE void store_elements(float* to, Floats values) { store(to, values); }

/// Values past the type's range become its largest, and NaN stays NaN.
INFER_INLINE void store_elements(Half* to, Floats values) {
  store_halves(to, smaller(splat(kLargestHalf), larger(splat(-kLargestHalf), values)));
}

INFER_INLINE void store_elements(int8_t* to, Floats values) {
  const Ints codes = round_to_ints(values);
  for (size_t lane = 0; lane < kLanes; ++lane) to[lane] = static_cast<int8_t>(codes[lane]);
}

template <class Element>
void store_position(const float* key, const float* value, size_t head_size, size_t slot, std::byte* page) {
  float inverses[2] = {1, 1};
  for (size_t which = 0; kIsScaled<Element> && which < 2; ++which) {
    const Scaling scaling = scale_to_peak(which == 0 ? key : value, head_size, INT8_MAX);
    const_cast<float*>(scales_of<Element>(page, head_size, which))[slot] = scaling.scale;
    inverses[which] = scaling.inverse;
  }
  Element* keys = reinterpret_cast<Element*>(page) + slot / kBand * kBand * head_size + slot % kBand;
  Element* values = reinterpret_cast<Element*>(page) + head_size * kPagePositions + slot * kBand;
  for (size_t i = 0; i < head_size; i += kLanes) {
    Element rounded[kLanes];
    store_elements(rounded, load<Floats>(key + i) * inverses[0]);
    for (size_t lane = 0; lane < kLanes; ++lane) keys[(i + lane) * kBand] = rounded[lane];
    store_elements(values + i / kBand * kBand * kPagePositions + i % kBand, load<Floats>(value + i) * inverses[1]);
  }
}

}  // namespace
}  // namespace infer::cpu
