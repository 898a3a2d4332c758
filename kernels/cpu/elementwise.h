// The loops that go once over a token's features: a product's epilogue, norms and rotary positions.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

constexpr float kGateSlope = 1.702F;
constexpr float kGateLimit = 7;

INFER_INLINE Floats apply(Nonlinearity nonlinearity, Floats x) {
  switch (nonlinearity) {
    case Nonlinearity::none: break;
    case Nonlinearity::silu: return x * sigmoid(x);
    case Nonlinearity::gelu: return x * sigmoid(x * (1.59576912F + 0.0713548163F * x * x));  // the tanh form
    case Nonlinearity::sigmoid: return sigmoid(x);
    case Nonlinearity::tanh: return tanh(x);
    case Nonlinearity::clamped: x = smaller(splat(kGateLimit), x); return x * sigmoid(x * kGateSlope);
  }
  return x;
}

INFER_INLINE Floats as_factor(Nonlinearity nonlinearity, Floats x) {
  return nonlinearity == Nonlinearity::clamped ? smaller(splat(kGateLimit), larger(splat(-kGateLimit), x)) + 1 : x;
}

inline void finish(const Epilogue& given) {
  const Epilogue e = given;  // a copy, which the stores cannot alias
  const auto biased = [](const float* totals, const float* bias, size_t row) INFER_INLINED {
    return bias != nullptr ? load<Floats>(totals + row) + load<Floats>(bias + row) : load<Floats>(totals + row);
  };
  for (size_t t = 0; t < e.tokens; ++t) {
    const size_t start = (e.places != nullptr ? e.places[t] : t) * e.stride;
    for (size_t row = 0; row < e.rows; row += kLanes) {
      Floats value = apply(e.nonlinearity, biased(e.totals + t * kStripRows, e.bias, row));
      if (e.factors != nullptr)
        value *= as_factor(e.nonlinearity, biased(e.factors + t * kStripRows, e.factor_bias, row));
      if (e.residual != nullptr) value += load_some(e.residual + start + row, e.rows - row);
      store_some(e.output + start + row, value, e.rows - row);
    }
  }
}

inline void combine(const Combination& given) {
  const Combination c = given;
  for (size_t i = 0; i < c.count; i += kLanes) {
    const size_t left = c.count - i;
    Floats value = apply(c.nonlinearity, c.is_one_input ? splat(*c.input) : load_some(c.input + i, left)) * c.scale;
    if (c.factors != nullptr) value *= as_factor(c.nonlinearity, load_some(c.factors + i, left));
    if (c.residual != nullptr) value += load_some(c.residual + i, left);
    store_some(c.output + i, value, left);
  }
}

inline void scale(const float* input, size_t count, float factor, float* output) {
  for (size_t i = 0; i < count; i += kLanes)
    store_some(output + i, load_some(input + i, count - i) * factor, count - i);
}

inline void normalize(const float* input, size_t width, bool centered, float epsilon, const float* gain,
                      const float* bias, float* output) {
  const auto mean_of = [&](auto term) INFER_INLINED {
    Floats sums{};
    size_t i = 0;
    for (; i + kLanes <= width; i += kLanes) sums += term(load<Floats>(input + i));
    float sum = sum_of(sums);
    for (; i < width; ++i) sum += term(input[i]);
    return sum / static_cast<float>(width);
  };
  const float mean = centered ? mean_of([](auto x) { return x; }) : 0;
  const float factor = 1 / __builtin_sqrtf(mean_of([&](auto x) { return (x - mean) * (x - mean); }) + epsilon);
  for (size_t i = 0; i < width; i += kLanes) {
    Floats value = (load_some(input + i, width - i) - mean) * factor * load_some(gain + i, width - i);
    if (bias != nullptr) value += load_some(bias + i, width - i);
    store_some(output + i, value, width - i);
  }
}

inline void rotate(const float* input, size_t pairs, bool neighbours, const float* cosines, const float* sines,
                   float* output) {
  const size_t run = neighbours ? 2 * pairs : pairs;
  for (size_t first = 0; first < 2 * pairs; first += run) {
    for (size_t i = first; i < first + run; i += kLanes) {
      const size_t left = first + run - i;
      const Floats own = load_some(input + i, left);
      const Floats partner = neighbours ? swap_lanes<1>(own) : load_some(input + i + pairs - 2 * first, left);
      store_some(output + i, own * load_some(cosines + i, left) + partner * load_some(sines + i, left), left);
    }
  }
}

}  // namespace
}  // namespace infer::cpu
