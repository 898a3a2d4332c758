// The rules of routers, and of the ops that mix residual streams.
#include <algorithm>
#include <cmath>

#include "quantize/backward/rules.h"

namespace infer {
namespace {

void take_softmax(std::span<float> scores) {
  const float peak = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = std::exp(score - peak);
  for (float& score : scores) score /= total;
}

/// Adds the gradient at a softmax's scores, given that at its weights.
void pass_through_softmax(std::span<const float> weights, const float* outer, float* sums, const Tape& tape) {
  const float along = tape.dot(weights.data(), outer, weights.size());
  for (size_t i = 0; i < weights.size(); ++i) sums[i] += weights[i] * (outer[i] - along);
}

template <class Float>
struct StreamRows {
  size_t size;
  Strided<Float> first, rest;

  size_t count() const { return (first.columns + rest.columns) / size; }
  Float* operator()(size_t t, size_t stream) const {
    return stream * size < first.columns ? &first(t, stream * size) : &rest(t, stream * size - first.columns);
  }
};

/// One step of Sinkhorn's iteration, which divides each row or each column of a square matrix by its sum.
struct Balancing {
  size_t size, between_lines, within_line;
  std::vector<float> sums;
  std::vector<float> result;

  void pass_back(std::vector<float>& gradient) const {
    for (size_t line = 0; line < size; ++line) {
      float along = 0;
      for (size_t i = 0; i < size; ++i) along += gradient[at(line, i)] * result[at(line, i)];
      for (size_t i = 0; i < size; ++i) gradient[at(line, i)] = (gradient[at(line, i)] - along) / sums[line];
    }
  }
  size_t at(size_t line, size_t i) const { return line * between_lines + i * within_line; }
};

std::vector<Balancing> balancings(const Softmax& op, std::vector<float> matrix) {
  for (float& weight : matrix) weight += op.epsilon;
  std::vector<Balancing> steps;
  for (size_t number = 1; number < 2 * op.rounds; ++number) {
    const bool by_rows = number % 2 == 0;
    Balancing step = {op.size, by_rows ? op.size : 1, by_rows ? 1 : op.size, std::vector(op.size, op.epsilon)};
    for (size_t line = 0; line < op.size; ++line) {
      for (size_t i = 0; i < op.size; ++i) step.sums[line] += matrix[step.at(line, i)];
      for (size_t i = 0; i < op.size; ++i) matrix[step.at(line, i)] /= step.sums[line];
    }
    step.result = matrix;
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace

void apply_rule(const Route& op, Tape& tape) {
  const View logits = tape[op.logits];
  const View routes = tape[op.output];
  const View preset = tape[op.preset];
  const View given = tape.gradient(op.output);
  const Strided<float> at_logits = tape.gradient(op.logits);
  const Strided<float> at_preset = tape.gradient(op.preset);
  tape.for_each_token([&](size_t t) {
    std::vector<float> scores(&logits(t, 0), &logits(t, 0) + logits.columns);
    if (op.scoring == Scoring::softmax) {
      take_softmax(scores);
    } else {
      for (float& x : scores) x = op.scoring == Scoring::sigmoid ? logistic(x) : std::sqrt(soft_plus(x));
    }
    const auto expert = [&](size_t slot) { return static_cast<size_t>(routes(t, slot)); };
    const auto factor = [&](size_t slot) { return op.preset ? preset(t, op.count + slot) : 1; };
    float sum = 1e-20F;
    for (size_t slot = 0; slot < op.count; ++slot) sum += scores[expert(slot)] * factor(slot);
    const float along = tape.dot(&given(t, op.count), &routes(t, op.count), op.count);
    std::vector<float> at_scores(scores.size());
    for (size_t slot = 0; slot < op.count; ++slot) {
      const float scaled = given(t, op.count + slot) * op.scale;
      const float outer = op.normalizes ? (scaled - along) / sum : scaled;
      at_scores[expert(slot)] += outer * factor(slot);
      if (op.preset) at_preset(t, op.count + slot) += outer * scores[expert(slot)];
    }
    if (op.scoring == Scoring::softmax) return pass_through_softmax(scores, at_scores.data(), &at_logits(t, 0), tape);
    for (size_t i = 0; i < scores.size(); ++i) {
      const float slope = op.scoring == Scoring::sigmoid ? scores[i] * (1 - scores[i])
                                                         : logistic(logits(t, i)) / (2 * std::max(scores[i], 1e-20F));
      at_logits(t, i) += at_scores[i] * slope;
    }
  });
}

void apply_rule(const MixStreams& op, Tape& tape) {
  tape.pass_on(op.output, op.residual);
  const size_t size = op.input.size;
  const StreamRows<const float> input = {size, tape[op.input.first], tape[op.input.rest]};
  const StreamRows<float> at_input = {size, tape.gradient(op.input.first), tape.gradient(op.input.rest)};
  const View given = tape.gradient(op.output);
  const View weights = tape[op.weights];
  const View gates = tape[op.gates];
  const Strided<float> at_weights = tape.gradient(op.weights);
  const Strided<float> at_gates = tape.gradient(op.gates);
  tape.for_each_token([&](size_t t) {
    for (size_t j = 0; j < input.count(); ++j) {
      std::vector<float> opened(size, 1);
      std::vector<float> gated(input(t, j), input(t, j) + size);
      for (size_t k = 0; op.gates && k < size; ++k) gated[k] *= opened[k] = logistic(gates(t, j * size + k));
      std::vector<float> at_gated(size);
      for (size_t i = 0; i < given.columns / size; ++i) {
        const size_t at = i * input.count() + j;
        const float weight = (op.weights ? weights(t, at) : 0) + (op.bias.empty() ? 0 : op.bias[at]);
        tape.add_scaled(&given(t, i * size), weight, at_gated.data(), size);
        if (op.weights) at_weights(t, at) += tape.dot(&given(t, i * size), gated.data(), size);
      }
      float* sums = at_input(t, j);
      for (size_t k = 0; k < size; ++k) sums[k] += at_gated[k] * opened[k];
      for (size_t k = 0; op.gates && k < size; ++k)
        at_gates(t, j * size + k) += at_gated[k] * gated[k] * (1 - opened[k]);
    }
  });
}

void apply_rule(const DotStreams& op, Tape& tape) {
  const size_t size = op.input.size;
  const StreamRows<const float> input = {size, tape[op.input.first], tape[op.input.rest]};
  const StreamRows<float> at_input = {size, tape.gradient(op.input.first), tape.gradient(op.input.rest)};
  const View given = tape.gradient(op.output);
  const View other = tape[op.other];
  const Strided<float> at_other = tape.gradient(op.other);
  tape.for_each_token([&](size_t t) {
    for (size_t i = 0; i < given.columns; ++i) {
      const float outer = given(t, i) * op.scale;
      const float* query = op.other ? &other(t, i * size) : &op.queries[i / input.count() * size];
      tape.add_scaled(query, outer, at_input(t, i % input.count()), size);
      if (op.other) tape.add_scaled(input(t, i), outer, &at_other(t, i * size), size);
    }
  });
}

void apply_rule(const Softmax& op, Tape& tape) {
  const View input = tape[op.input];
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = tape.gradient(op.input);
  tape.for_each_token([&](size_t t) {
    std::vector<float> weights(&input(t, 0), &input(t, 0) + input.columns);
    for (size_t first = 0; first < weights.size(); first += op.size) take_softmax({&weights[first], op.size});
    std::vector<float> outer(&given(t, 0), &given(t, 0) + given.columns);
    const std::vector<Balancing> steps = balancings(op, weights);
    for (size_t i = steps.size(); i-- > 0;) steps[i].pass_back(outer);
    for (size_t first = 0; first < weights.size(); first += op.size)
      pass_through_softmax({&weights[first], op.size}, &outer[first], &at_input(t, first), tape);
  });
}

}  // namespace infer
