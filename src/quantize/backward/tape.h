// What a backward rule works on: one batch's values, and their gradients so far.
#pragma once

#include <cmath>
#include <optional>

#include "quantize/stage_runner.h"

namespace infer {

inline float logistic(float x) { return 1 / (1 + std::exp(-x)); }
inline float soft_plus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

class Tape {
 public:
  /// There is a gradient already.
  Tape(const Graph& graph, const StageRunner& values, size_t sequence_length, BatchValues& gradients, Machine& given)
      : length(sequence_length),
        tokens(gradients.begin()->second.rows),
        machine(given),
        graph_(graph),
        values_(values),
        gradients_(gradients) {}

  View operator[](Value value) const { return values_[value]; }
  /// Zeros until something is added. It is not for the pool's threads.
  Strided<float> gradient(Value value) {
    return gradients_.try_emplace(value, tokens, graph_.width(value)).first->second.view();
  }

  // These give an empty view for a value that the op lacks.
  View operator[](const std::optional<Value>& value) const { return value ? (*this)[*value] : View(); }
  Strided<float> gradient(const std::optional<Value>& value) { return value ? gradient(*value) : Strided<float>(); }

  void add(View more, Value value) {
    const Strided<float> sums = gradient(value);
    for_each_token([&](size_t t) { add_scaled(&more(t, 0), 1, &sums(t, 0), sums.columns); });
  }
  /// Adds the gradient at a sum to that at one of its terms.
  void pass_on(Value sum, const std::optional<Value>& term) {
    if (term) add(gradient(sum), *term);
  }

  void for_each_token(const auto& work) const { machine.for_each(tokens, work); }
  float dot(const float* a, const float* b, size_t count) const { return machine.kernels.dot(a, b, count); }
  /// sums += factor · terms
  void add_scaled(const float* terms, float factor, float* sums, size_t count) const {
    machine.kernels.add_weighted({&terms, &factor, nullptr, 1, sums, sums, count});
  }

  const size_t length;  ///< of each sequence
  const size_t tokens;
  Machine& machine;

 private:
  const Graph& graph_;
  const StageRunner& values_;
  BatchValues& gradients_;
};

}  // namespace infer
