// The rules of the ops that work within each token.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "quantize/backward/rules.h"

namespace infer {
namespace {

/// A function's value at a point, and its derivative there.
struct Curve {
  float value, slope;
};

Curve clamped_curve(float x, float low, float high) {
  return {std::clamp(x, low, high), x >= low && x <= high ? 1.0F : 0.0F};
}

Curve capped_curve(float x, float limit) {
  const float ratio = std::tanh(x / limit);
  return {limit * ratio, 1 - ratio * ratio};
}

Curve sigmoid_curve(Curve x) {
  const float value = logistic(x.value);
  return {value, value * (1 - value) * x.slope};
}

Curve curve_product(Curve a, Curve b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }

/// x sigmoid(x (linear + cubic x²)), as SiLU and GELU are.
Curve self_gated(Curve x, float linear = 1, float cubic = 0) {
  const float square = x.value * x.value;
  return curve_product(x,
                       sigmoid_curve({x.value * (linear + cubic * square), (linear + 3 * cubic * square) * x.slope}));
}

Curve activated(const Elementwise& op, float x) {
  constexpr float kGelu = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float kGeluCubic = 0.044715F * kGelu;
  switch (op.activation) {
    case Activation::none: break;
    case Activation::silu: return self_gated({x, 1});
    case Activation::gelu: return self_gated({x, 1}, kGelu, kGeluCubic);
    case Activation::exact_gelu:
      return curve_product({x, 1},
                           {std::erfc(-x / std::numbers::sqrt2_v<float>) / 2, std::exp(-x * x / 2) * kGelu / 4});
    case Activation::sigmoid: return sigmoid_curve({x, 1});
    case Activation::tanh: return capped_curve(x, 1);
    case Activation::clamped: return self_gated(clamped_curve(x, -INFINITY, kGateLimit), kGateSlope);
    case Activation::squared_relu: return x > 0 ? Curve{x * x, 2 * x} : Curve{};
    case Activation::positive_gelu: return x > 0 ? self_gated({x, 1}, kGelu, kGeluCubic) : Curve{};
    case Activation::root_sigmoid: {
      const float root = std::sqrt(std::max(std::abs(x), kLeastRootedSize));
      return sigmoid_curve({x == 0 ? 0 : std::copysign(root, x), std::abs(x) > kLeastRootedSize ? 0.5F / root : 0});
    }
    case Activation::limited_silu: return self_gated(clamped_curve(x, -INFINITY, op.limit));
    case Activation::softcapped: return curve_product(capped_curve(x, op.limit), sigmoid_curve({x, 1}));
    case Activation::bounded: return clamped_curve(x, -op.factor_limit, op.limit);
  }
  return {x, 1};
}

Curve factor_curve(const Elementwise& op, float x) {
  if (op.activation == Activation::limited_silu) return clamped_curve(x, -op.factor_limit, op.factor_limit);
  if (op.activation == Activation::softcapped) return capped_curve(x, op.factor_limit);
  if (op.activation != Activation::clamped) return {x, 1};
  const Curve within = clamped_curve(x, -kGateLimit, kGateLimit);
  return {within.value + 1, within.slope};
}

/// One run of a norm. `x` and `outer` are the input and the gradient at the output, and are used up.
void pass_through_norm(const Norm& op, const float* gain, std::span<float> x, std::span<float> outer, float* sums,
                       const Tape& tape) {
  const size_t size = op.size;
  const auto center = [&](std::span<float> run) {
    const auto mean = static_cast<float>(std::accumulate(run.begin(), run.end(), 0.0) / size);
    for (float& each : run) each -= mean;
  };
  if (op.clip != 0) {
    for (size_t i = 0; i < size; ++i) x[i] *= gain[i];
    const float norm = std::sqrt(tape.dot(x.data(), x.data(), size));
    const float factor = std::min(1.0F, op.clip / (norm + op.epsilon));
    const float along = factor < 1 ? tape.dot(outer.data(), x.data(), size) / (norm * (norm + op.epsilon)) : 0;
    for (size_t i = 0; i < size; ++i) sums[i] += factor * gain[i] * (outer[i] - along * x[i]);
    return;
  }
  for (size_t i = 0; i < size; ++i) outer[i] *= gain[i];
  if (op.centered) {
    center(x);
    center(outer);
  }
  const float factor = 1 / std::sqrt(tape.dot(x.data(), x.data(), size) / size + op.epsilon);
  const float along = tape.dot(outer.data(), x.data(), size) * factor * factor / size;
  for (size_t i = 0; i < size; ++i) sums[i] += factor * (outer[i] - along * x[i]);
}

}  // namespace

void apply_rule(const Norm& op, Tape& tape) {
  const View input = tape[op.input];
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = tape.gradient(op.input);
  tape.for_each_token([&](size_t t) {
    std::vector<float> x(&input(t, 0), &input(t, 0) + input.columns);
    std::vector<float> outer(&given(t, 0), &given(t, 0) + input.columns);
    for (size_t first = 0; first < input.columns; first += op.size) {
      pass_through_norm(op, &op.gain[first % op.gain.size()], {&x[first], op.size}, {&outer[first], op.size},
                        &at_input(t, first), tape);
    }
  });
}

void apply_rule(const Rope& op, Tape& tape) {
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = tape.gradient(op.input);
  const RopeParameters& rope = *op.parameters;
  const Segment segment = {.is_long = tape.length > rope.original_context};
  const size_t pairs = rope.frequencies.size();
  tape.for_each_token([&](size_t t) {
    std::vector<float> row(&given(t, 0), &given(t, 0) + given.columns);
    const float magnitude = rope.magnitude_at(t % tape.length);
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = segment.angle(rope, t % tape.length, i);
      const float cosine = magnitude * std::cos(angle);
      const float sine = magnitude * std::sin(angle);
      for (size_t head = 0; head < row.size(); head += op.head_size) {
        float& a = row[head + (rope.neighbours ? 2 * i : i)];
        float& b = (&a)[rope.neighbours ? 1 : pairs];
        const float rotated = a * cosine + b * sine;
        b = b * cosine - a * sine;
        a = rotated;
      }
    }
    tape.add_scaled(row.data(), 1, &at_input(t, 0), row.size());
  });
}

void apply_rule(const Elementwise& op, Tape& tape) {
  tape.pass_on(op.output, op.residual);
  const View given = tape.gradient(op.output);
  const View input = tape[op.input];
  const View factor = tape[op.factor];
  const Strided<float> at_input = tape.gradient(op.input);
  const Strided<float> at_factor = tape.gradient(op.factor);
  const size_t run = given.columns / input.columns;
  tape.for_each_token([&](size_t t) {
    for (size_t own = 0; own < input.columns; ++own) {
      const Curve first = activated(op, input(t, own));
      for (size_t i = own * run; i < (own + 1) * run; ++i) {
        const Curve second = op.factor ? factor_curve(op, factor(t, i)) : Curve{1, 0};
        const float outer = given(t, i) * op.scale;
        at_input(t, own) += outer * first.slope * second.value;
        if (op.factor) at_factor(t, i) += outer * first.value * second.slope;
      }
    }
  });
}

void apply_rule(const SelectColumns& op, Tape& tape) {
  const View given = tape.gradient(op.output);
  const Strided<float> left = tape.gradient(op.left);
  const Strided<float> right = tape.gradient(op.right);
  tape.for_each_token([&](size_t t) {
    for (size_t i = 0; i < op.columns.size(); ++i) {
      const size_t column = op.columns[i];
      (column < left.columns ? left(t, column) : right(t, column - left.columns)) +=
          given(t, i) * (op.factors.empty() ? 1 : op.factors[i]);
    }
  });
}

}  // namespace infer
