// The rules of the ops that carry a state from token to token.
#include <algorithm>
#include <cmath>

#include "quantize/backward/rules.h"

namespace infer {
namespace {

/// One value head of one sequence. Each value feature has a column of the state to itself, so the rule takes one at a
/// time, and can keep that column for every token.
class LinearHead {
 public:
  struct Rows {
    View queries, keys, values, decays, strengths, given;
    Strided<float> at_queries, at_keys, at_values, at_decays, at_strengths;
  };

  LinearHead(const LinearAttention& op, const Rows& rows, size_t start, size_t head, const Tape& tape)
      : op_(op),
        rows_(rows),
        tape_(tape),
        start_(start),
        head_(head),
        size_(op.key_size),
        key_column_(op.key_head_of(head, rows.keys.columns / size_) * size_),
        steps_(tape.length),
        states_(tape.length + 1, size_) {
    for (size_t p = 0; p < steps_.size(); ++p) {
      const float time = soft_plus(rows.decays(start + p, head));
      steps_[p] = {std::exp(op.rates[head] * time), op.strengths ? logistic(rows.strengths(start + p, head)) : time};
    }
  }

  void pass_back() {
    const size_t features = rows_.values.columns / op_.rates.size();
    for (size_t feature = head_ * features; feature < (head_ + 1) * features; ++feature) {
      go_forward(feature);
      go_back(feature);
    }
    for (size_t p = 0; p < steps_.size(); ++p) {
      const Step& step = steps_[p];
      const float at_time = step.at_fading * step.fading * op_.rates[head_] + (op_.strengths ? 0 : step.at_strength);
      rows_.at_decays(start_ + p, head_) += at_time * logistic(rows_.decays(start_ + p, head_));
      if (op_.strengths)
        rows_.at_strengths(start_ + p, head_) += step.at_strength * step.strength * (1 - step.strength);
    }
  }

 private:
  /// state = fading · state + key · strength · (value - fading · recalled), where Mamba-2 recalls nothing.
  struct Step {
    float fading, strength;
    float recalled = 0;  ///< for the present feature
    float at_fading = 0, at_strength = 0;
  };

  void go_forward(size_t feature) {
    for (size_t p = 0; p < steps_.size(); ++p) {
      Step& step = steps_[p];
      const float* key = &rows_.keys(start_ + p, key_column_);
      if (op_.strengths) step.recalled = tape_.dot(states_[p], key, size_);
      const float change = step.strength * (rows_.values(start_ + p, feature) - step.fading * step.recalled);
      combine(states_[p], step.fading, key, change, nullptr, states_[p + 1]);
    }
  }

  void go_back(size_t feature) {
    std::vector<float> later(size_);  // the gradient at the state
    for (size_t p = steps_.size(); p-- > 0;) {
      Step& step = steps_[p];
      const size_t t = start_ + p;
      const float* key = &rows_.keys(t, key_column_);
      const float outer = rows_.given(t, feature);
      tape_.add_scaled(states_[p + 1], outer, &rows_.at_queries(t, key_column_), size_);
      tape_.add_scaled(&rows_.queries(t, key_column_), outer, later.data(), size_);
      const float surprise = rows_.values(t, feature) - step.fading * step.recalled;
      const float at_change = tape_.dot(later.data(), key, size_);
      const float at_surprise = at_change * step.strength;
      const float at_recalled = op_.strengths ? -at_surprise * step.fading : 0;
      rows_.at_values(t, feature) += at_surprise + (op_.skips.empty() ? 0 : op_.skips[head_] * outer);
      step.at_strength += at_change * surprise;
      step.at_fading += tape_.dot(later.data(), states_[p], size_) - at_surprise * step.recalled;
      float* at_key = &rows_.at_keys(t, key_column_);
      combine(later.data(), step.strength * surprise, states_[p], at_recalled, at_key, at_key);
      combine(later.data(), step.fading, key, at_recalled, nullptr, later.data());
    }
  }

  void combine(const float* a, float times_a, const float* b, float times_b, const float* residual, float* out) const {
    const float* terms[] = {a, b};
    const float factors[] = {times_a, times_b};
    tape_.machine.kernels.add_weighted({terms, factors, nullptr, 2, residual, out, size_});
  }

  const LinearAttention& op_;
  const Rows& rows_;
  const Tape& tape_;
  size_t start_, head_, size_, key_column_;
  std::vector<Step> steps_;
  Matrix states_;  ///< before each token, and after the last
};

}  // namespace

void apply_rule(const LinearAttention& op, Tape& tape) {
  const LinearHead::Rows rows = {tape[op.queries],
                                 tape[op.keys],
                                 tape[op.values],
                                 tape[op.decays],
                                 tape[op.strengths],
                                 tape.gradient(op.output),
                                 tape.gradient(op.queries),
                                 tape.gradient(op.keys),
                                 tape.gradient(op.values),
                                 tape.gradient(op.decays),
                                 tape.gradient(op.strengths)};
  const size_t key_heads = rows.keys.columns / op.key_size;
  tape.machine.for_each(tape.tokens / tape.length * key_heads, [&](size_t task) {
    for (size_t head = 0; head < op.rates.size(); ++head) {
      if (op.key_head_of(head, key_heads) == task % key_heads)
        LinearHead(op, rows, task / key_heads * tape.length, head, tape).pass_back();
    }
  });
}

void apply_rule(const Convolution& op, Tape& tape) {
  const View input = tape[op.input];
  const View own_taps = tape[op.own_taps];
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = tape.gradient(op.input);
  const Strided<float> at_own_taps = tape.gradient(op.own_taps);
  const size_t width = input.columns;
  const size_t taps = op.taps.size() / width;
  const size_t heads = own_taps.columns / taps;
  tape.for_each_token([&](size_t t) {
    const size_t position = t % tape.length;
    for (size_t age = 0; age < taps && position + age < tape.length; ++age) {  // the later tokens that saw this one
      const float* fixed = &op.taps[(taps - 1 - age) * width];
      const float* outer = &given(t + age, 0);
      float* sums = &at_input(t, 0);
      for (size_t i = 0; i < width; ++i) sums[i] += outer[i] * fixed[i];
      for (size_t head = 0; head < heads; ++head) {
        const size_t first = head * width / heads;
        tape.add_scaled(outer + first, own_taps(t + age, head * taps + age), sums + first, width / heads);
      }
    }
    for (size_t age = 0; age < taps && age <= position; ++age) {
      for (size_t head = 0; head < heads; ++head) {
        const size_t first = head * width / heads;
        at_own_taps(t, head * taps + age) += tape.dot(&given(t, first), &input(t - age, first), width / heads);
      }
    }
  });
}

void apply_rule(const Pool& op, Tape& tape) {
  const View input = tape[op.input];
  const View gates = tape[op.gates];
  const View output = tape[op.output];
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = tape.gradient(op.input);
  const Strided<float> at_gates = tape.gradient(op.gates);
  const size_t carried = input.columns - output.columns;
  const size_t groups = tape.length / op.group;
  tape.machine.for_each(tape.tokens / tape.length * groups, [&](size_t task) {
    const size_t end = task / groups * tape.length + (task % groups + 1) * op.group;
    const size_t count = op.overlaps && task % groups > 0 ? 2 * op.group : op.group;
    std::vector<float> weights(count);
    for (size_t i = 0; i < output.columns; ++i) {
      const auto column = [&](size_t k) { return k + op.group < count ? i : carried + i; };
      for (size_t k = 0; k < count; ++k)
        weights[k] =
            op.gates ? gates(end - count + k, column(k)) + op.bias[k % op.group * input.columns + column(k)] : 0;
      const float total = exponentiate(weights, largest_of(weights), tape.machine.kernels);
      for (size_t k = 0; k < count; ++k) {
        const size_t t = end - count + k;
        const float share = given(end - 1, i) * weights[k] / total;
        at_input(t, column(k)) += share;
        if (op.gates) at_gates(t, column(k)) += share * (input(t, column(k)) - output(end - 1, i));
      }
    }
  });
}

}  // namespace infer
