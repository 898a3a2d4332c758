// The loops of the layers that carry a state from token to token.
#pragma once

#include "kernels/cpu/elementwise.h"

namespace infer::cpu {
namespace {

inline void convolve(const Taps& given) {
  const Taps c = given;
  for (size_t i = 0; i < c.count; i += kLanes) {
    const size_t left = c.count - i;
    Floats sum = c.bias != nullptr ? load_some(c.bias + i, left) : Floats{};
    for (size_t k = 0; k < c.length; ++k)
      sum = multiply_add(load_some(c.inputs[k] + i, left), load_some(c.taps + k * c.stride + i, left), sum);
    store_some(c.output + i, apply(c.nonlinearity, sum), left);
  }
}

/// Token by token, since a chunked form would round by the batch's size. The band stays in the first cache, and one
/// pass over it updates it, answers the query, and recalls what it holds for the next token's key.
inline void delta_rule(const DeltaRun& given) {
  constexpr size_t kVectors = kDeltaBand / kLanes;
  constexpr size_t kLineFloats = 16;
  const DeltaRun run = given;
  const auto present = [&](size_t v) INFER_INLINED { return run.features - smaller(run.features, v * kLanes); };

  Floats recalled[kVectors] = {};
  for (size_t i = 0; i < run.key_size; ++i) {
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      recalled[v] = multiply_add(load<Floats>(run.from + i * kDeltaBand + v * kLanes), splat(run.keys[i]), recalled[v]);
      prefetch(reinterpret_cast<uintptr_t>(run.from + (run.key_size + i) * kDeltaBand + v * kLanes));
    }
  }
  const float* from = run.from;
  for (size_t t = 0; t < run.tokens; ++t, from = run.to) {
    const float* query = run.queries + t * run.key_stride;
    const float* key = run.keys + t * run.key_stride;
    const float* next_key = t + 1 < run.tokens ? key + run.key_stride : key;
    const float* value = run.values + t * run.value_stride;
    float* output = run.output + t * run.value_stride;
    for (size_t i = 0; i < run.key_size; i += kLineFloats) {
      prefetch(reinterpret_cast<uintptr_t>(query + run.key_stride + i));
      prefetch(reinterpret_cast<uintptr_t>(next_key + run.key_stride + i));
    }
    for (size_t i = 0; i < kDeltaBand; i += kLineFloats)
      prefetch(reinterpret_cast<uintptr_t>(value + run.value_stride + i));

    const Floats fading = splat(run.gates[2 * t]);
    Floats changes[kVectors];
    Floats answers[kVectors] = {};
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      changes[v] = (load_some(value + v * kLanes, present(v)) - recalled[v] * fading) * run.gates[2 * t + 1];
      recalled[v] = Floats{};
    }
    for (size_t i = 0; i < run.key_size; ++i) {
      const Floats factors[] = {splat(key[i]), splat(query[i]), splat(next_key[i])};
      INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
        const size_t at = i * kDeltaBand + v * kLanes;
        const Floats state = multiply_add(changes[v], factors[0], load<Floats>(from + at) * fading);
        answers[v] = multiply_add(state, factors[1], answers[v]);
        recalled[v] = multiply_add(state, factors[2], recalled[v]);
        store(run.to + at, state);
      }
    }
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) store_some(output + v * kLanes, answers[v], present(v));
  }
}

}  // namespace
}  // namespace infer::cpu
