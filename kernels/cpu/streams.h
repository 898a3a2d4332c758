// The loops of hyper-connections: weighted sums and dot products of whole rows.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

/// A loop keeps this many sums apart, so that none waits for its own last step.
constexpr size_t kChains = 4;

template <size_t Vectors>
INFER_INLINE void add_weighted_from(const WeightedSum& w, size_t first, size_t left) {
  Floats sums[Vectors];
  INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) sums[v] =
      w.residual != nullptr ? load_some(w.residual + first + v * kLanes, left) : Floats{};
  for (size_t term = 0; term < w.terms; ++term) {
    const Floats weight = splat(w.weights[term]);
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
      Floats value = load_some(w.inputs[term] + first + v * kLanes, left);
      if (w.gates != nullptr) value *= sigmoid(load_some(w.gates + term * w.count + first + v * kLanes, left));
      sums[v] = multiply_add(value, weight, sums[v]);
    }
  }
  INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) store_some(w.output + first + v * kLanes, sums[v], left);
}

inline void add_weighted(const WeightedSum& given) {
  const WeightedSum w = given;  // a copy, which the stores cannot alias
  size_t i = 0;
  for (; i + kChains * kLanes <= w.count; i += kChains * kLanes) add_weighted_from<kChains>(w, i, kLanes);
  for (; i < w.count; i += kLanes) add_weighted_from<1>(w, i, w.count - i);
}

inline float dot_product(const float* a, const float* b, size_t count) {
  Floats sums[kChains] = {};
  size_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    INFER_UNROLL for (size_t v = 0; v < kChains; ++v) sums[v] =
        multiply_add(load<Floats>(a + i + v * kLanes), load<Floats>(b + i + v * kLanes), sums[v]);
  }
  for (; i < count; i += kLanes)
    sums[0] = multiply_add(load_some(a + i, count - i), load_some(b + i, count - i), sums[0]);
  INFER_UNROLL for (size_t v = 1; v < kChains; ++v) sums[0] += sums[v];
  return sum_of(sums[0]);
}

}  // namespace
}  // namespace infer::cpu
