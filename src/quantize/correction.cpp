#include "quantize/correction.h"

#include <algorithm>
#include <cmath>

namespace infer {
namespace {

/// The most that a miss's squared length may be, over the median.
constexpr float kLongestMiss = 4;

}  // namespace

Matrix misses_between(View original, View rounded, const Machine& machine) {
  Matrix misses(original.rows, original.columns);
  std::vector<float> squares(misses.rows);
  machine.for_each(misses.rows, [&](size_t t) {
    for (size_t i = 0; i < misses.columns; ++i) misses[t][i] = original(t, i) - rounded(t, i);
    squares[t] = machine.kernels.dot(misses[t], misses[t], misses.columns);
  });
  std::vector<float> sorted = squares;
  std::ranges::nth_element(sorted, sorted.begin() + sorted.size() / 2);
  const float most = kLongestMiss * sorted[sorted.size() / 2];
  for (size_t t = 0; t < misses.rows; ++t) {
    if (squares[t] > most) machine.kernels.scale(misses[t], misses.columns, std::sqrt(most / squares[t]), misses[t]);
  }
  return misses;
}

Correction::Correction(Matrix misses, const Loss& loss, bool is_of_inputs, float share, Machine& machine)
    : slopes_(std::move(misses)),
      is_of_inputs_(is_of_inputs),
      share_(loss.unit > 0 ? static_cast<float>(share / loss.unit) : 0) {
  const auto reorder = [&](bool is_back) {
    machine.for_each(slopes_.rows, [&](size_t row) {
      const std::vector<float> before(slopes_[row], slopes_[row] + slopes_.columns);
      for (size_t i = 0; i < before.size(); ++i)
        slopes_[row][is_back ? loss.order[i] : i] = before[is_back ? i : loss.order[i]];
    });
  };
  reorder(false);
  divide_by_factors(slopes_, loss.feedback, loss.importance, machine);
  reorder(true);
}

void Correction::apply(Matrix& weights, Machine& machine) const {
  if (is_of_inputs_) {
    const Matrix before = weights;
    return add_products(before.view(), slopes_.view().transposed(), share_, weights.view(), Part::whole,
                        machine.kernels, machine.pool.get());
  }
  for (size_t i = 0; i < weights.values.size(); ++i) weights.values[i] += share_ * slopes_.values[i];
}

}  // namespace infer
