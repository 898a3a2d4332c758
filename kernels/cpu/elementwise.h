// The loops that go once over a token's features: a product's epilogue, norms and rotary positions.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

constexpr float kGateSlope = 1.702F;
constexpr float kGateLimit = 7;
constexpr float kLeastRootedSize = 1e-6F;

/// Within 2e-7 and rounding. The polynomial is fitted to the logarithm of the normal distribution's tail up to 6.
INFER_INLINE Floats exact_gelu(Floats x) {
  const Floats size = smaller(larger(-x, x), splat(6.0F));
  Floats series = splat(1.91751387e-5F);
  constexpr float kTerms[] = {-4.99407819e-4F, 5.48718264e-3F, -3.68415266e-2F,
                              -0.318133652F,   -0.797907174F,  -0.693146706F};
  INFER_UNROLL for (const float term : kTerms) series = multiply_add(series, size, splat(term));
  return multiply_add(-size, exp_of_negative(series), x < 0 ? Floats{} : x);
}

/// Those that a product or a convolution may have.
INFER_INLINE Floats apply(Nonlinearity nonlinearity, Floats x) {
  switch (nonlinearity) {
    case Nonlinearity::silu: return x * sigmoid(x);
    case Nonlinearity::gelu: return x * sigmoid(x * (1.59576912F + 0.0713548163F * x * x));  // the tanh form
    case Nonlinearity::exact_gelu: return exact_gelu(x);
    case Nonlinearity::sigmoid: return sigmoid(x);
    case Nonlinearity::tanh: return tanh(x);
    case Nonlinearity::clamped: x = smaller(splat(kGateLimit), x); return x * sigmoid(x * kGateSlope);
    default: return x;
  }
}

INFER_INLINE Floats as_factor(Nonlinearity nonlinearity, Floats x) {
  return nonlinearity == Nonlinearity::clamped ? smaller(splat(kGateLimit), larger(splat(-kGateLimit), x)) + 1 : x;
}

/// The usual epilogue of an encoder, with no choices left in its loop.
template <Nonlinearity Kind>
INFER_INLINE void finish_whole_strip(const Epilogue& e) {
  constexpr size_t kTokensAhead = 16;  // their rows lie too far apart for the processor's own prefetching
  Floats biases[kStripRows / kLanes];
  __builtin_memcpy(biases, e.bias, sizeof biases);
  for (size_t t = 0; t < e.tokens; ++t) {
    INFER_UNROLL for (size_t row = 0; row < kStripRows; row += kLanes) {
      __builtin_prefetch(e.output + smaller(t + kTokensAhead, e.tokens - 1) * e.stride + row, 1);
      Floats value = apply(Kind, load<Floats>(e.totals + t * kStripRows + row) + biases[row / kLanes]);
      if (e.residual != nullptr) value += load<Floats>(e.residual + t * e.stride + row);
      store(e.output + t * e.stride + row, value);
    }
  }
}

inline void finish(const Epilogue& given) {
  const Epilogue e = given;  // a copy, which the stores cannot alias
  if (e.rows == kStripRows && e.bias != nullptr && e.factors == nullptr && e.places == nullptr) {
    if (e.nonlinearity == Nonlinearity::none) return finish_whole_strip<Nonlinearity::none>(e);
    if (e.nonlinearity == Nonlinearity::gelu) return finish_whole_strip<Nonlinearity::gelu>(e);
    if (e.nonlinearity == Nonlinearity::exact_gelu) return finish_whole_strip<Nonlinearity::exact_gelu>(e);
  }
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

INFER_INLINE Floats signed_root(Floats x) {
  Floats roots = larger(splat(kLeastRootedSize), larger(-x, x));
  INFER_UNROLL for (size_t i = 0; i < kLanes; ++i) roots[i] = __builtin_sqrtf(roots[i]);
  return x == 0 ? x : x < 0 ? -roots : roots;
}

INFER_INLINE Floats softcap(Floats x, float limit) { return tanh(x * (1 / limit)) * limit; }

INFER_INLINE Floats activated(const Combination& c, Floats x) {
  switch (c.nonlinearity) {
    case Nonlinearity::squared_relu: x = larger(Floats{}, x); return x * x;
    case Nonlinearity::positive_gelu: return apply(Nonlinearity::gelu, larger(Floats{}, x));
    case Nonlinearity::root_sigmoid: return sigmoid(signed_root(x));
    case Nonlinearity::limited_silu: return apply(Nonlinearity::silu, smaller(splat(c.limit), x));
    case Nonlinearity::softcapped: return softcap(x, c.limit) * sigmoid(x);
    case Nonlinearity::bounded: return smaller(splat(c.limit), larger(splat(-c.factor_limit), x));
    default: return apply(c.nonlinearity, x);
  }
}

INFER_INLINE Floats as_factor(const Combination& c, Floats x) {
  if (c.nonlinearity == Nonlinearity::limited_silu)
    return smaller(splat(c.factor_limit), larger(splat(-c.factor_limit), x));
  return c.nonlinearity == Nonlinearity::softcapped ? softcap(x, c.factor_limit) : as_factor(c.nonlinearity, x);
}

inline void combine(const Combination& given) {
  const Combination c = given;
  Floats scaled{};
  for (size_t i = 0; i < c.count; i += kLanes) {
    const size_t left = c.count - i;
    if (i == 0 || !c.is_one_input)
      scaled = activated(c, c.is_one_input ? splat(*c.input) : load_some(c.input + i, left)) * c.scale;
    Floats value = scaled;
    if (c.factors != nullptr) value *= as_factor(c, load_some(c.factors + i, left));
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

inline void clip(const float* input, size_t width, float limit, float epsilon, const float* gain, float* output) {
  Floats squares{};
  for (size_t i = 0; i < width; i += kLanes) {
    const Floats value = load_some(input + i, width - i) * load_some(gain + i, width - i);
    squares = multiply_add(value, value, squares);
    store_some(output + i, value, width - i);
  }
  const float length = __builtin_sqrtf(sum_of(squares)) + epsilon;
  if (length > limit) scale(output, width, limit / length, output);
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
