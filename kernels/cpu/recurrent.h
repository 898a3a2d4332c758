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
    for (size_t k = 0; k < c.length; ++k) {
      Floats taps = load_some(c.taps + k * c.stride + i, left);
      if (c.own_taps != nullptr) taps += c.own_taps[c.length - 1 - k];
      sum = multiply_add(load_some(c.inputs[k] + i, left), taps, sum);
    }
    store_some(c.output + i, apply(c.nonlinearity, sum), left);
  }
}

inline void pool(const Pooling& given) {
  const Pooling p = given;
  for (size_t i = 0; i < p.count; i += kLanes) {
    const size_t left = p.count - i;
    const Floats gates = p.gates != nullptr ? load_some(p.gates + i, left) + load_some(p.bias + i, left) : Floats{};
    const Floats totals = load_some(p.totals + i, left);
    const Floats before = totals == 0 ? gates : load_some(p.peaks + i, left);
    const Floats peaks = larger(before, gates);
    const Floats fading = exp_of_negative(before - peaks);
    const Floats weights = exp_of_negative(gates - peaks);
    store_some(p.peaks + i, peaks, left);
    store_some(p.totals + i, totals * fading + weights, left);
    store_some(p.sums + i, load_some(p.sums + i, left) * fading + load_some(p.inputs + i, left) * weights, left);
  }
}

/// Token by token, since a chunked form would round by the batch's size. The band stays in the first cache, and one
/// pass over it updates it, answers the query, and for the delta rule recalls what it holds for the next token's key.
template <bool IsDeltaRule>
void advance_band(const LinearRun& given) {
  constexpr size_t kVectors = kStateBand / kLanes;
  constexpr size_t kLineFloats = 16;
  const LinearRun run = given;
  const auto present = [&](size_t v) INFER_INLINED { return run.features - smaller(run.features, v * kLanes); };

  Floats recalled[kVectors] = {};
  for (size_t i = 0; IsDeltaRule && i < run.key_size; ++i) {
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      recalled[v] = multiply_add(load<Floats>(run.from + i * kStateBand + v * kLanes), splat(run.keys[i]), recalled[v]);
      prefetch(reinterpret_cast<uintptr_t>(run.from + (run.key_size + i) * kStateBand + v * kLanes));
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
    for (size_t i = 0; i < kStateBand; i += kLineFloats)
      prefetch(reinterpret_cast<uintptr_t>(value + run.value_stride + i));

    const Floats fading = splat(run.gates[2 * t]);
    Floats changes[kVectors];
    Floats answers[kVectors];
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      const Floats values = load_some(value + v * kLanes, present(v));
      changes[v] = (IsDeltaRule ? values - recalled[v] * fading : values) * run.gates[2 * t + 1];
      answers[v] = values * run.skip;
      recalled[v] = Floats{};
    }
    for (size_t i = 0; i < run.key_size; ++i) {
      const Floats factors[] = {splat(key[i]), splat(query[i]), splat(next_key[i])};
      INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) {
        const size_t at = i * kStateBand + v * kLanes;
        const Floats state = multiply_add(changes[v], factors[0], load<Floats>(from + at) * fading);
        answers[v] = multiply_add(state, factors[1], answers[v]);
        if constexpr (IsDeltaRule) recalled[v] = multiply_add(state, factors[2], recalled[v]);
        if (!IsDeltaRule && t == 0) prefetch(reinterpret_cast<uintptr_t>(from + run.key_size * kStateBand + at));
        store(run.to + at, state);
      }
    }
    INFER_UNROLL for (size_t v = 0; v < kVectors; ++v) store_some(output + v * kLanes, answers[v], present(v));
  }
}

inline void linear_attention(const LinearRun& run) {
  run.is_delta_rule ? advance_band<true>(run) : advance_band<false>(run);
}

}  // namespace
}  // namespace infer::cpu
