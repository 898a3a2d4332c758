#include "quantize/input_moments.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "quantize/packed_operand.h"

namespace infer {
namespace {

/// An expert that fewer tokens chose is rounded as without calibration.
constexpr size_t kLeastChoices = 32;
/// With fewer tokens for each of an expert's inputs, their correlations may mislead, and only their sizes count.
constexpr size_t kLeastPerInput = 2;

/// How many Hessians there are, and the rows of each.
std::pair<size_t, size_t> hessians_for(const Use& use, const Graph& graph, size_t tokens) {
  if (use.matrices() == 1 || graph.width(use.input) == use.columns()) return {1, use.columns()};
  const bool has_enough = tokens * use.slots() / use.matrices() >= kLeastPerInput * use.columns();
  return {use.matrices(), has_enough ? use.columns() : 1};
}

}  // namespace

InputMoments::InputMoments(const Use& use, const Graph& graph, size_t tokens)
    : tokens_(tokens), counts_(use.matrices()) {
  const auto [count, rows] = hessians_for(use, graph, tokens);
  while (sums_.size() < count) sums_.emplace_back(rows, use.columns());
}

uint64_t InputMoments::bytes(const Use& use, const Graph& graph, size_t tokens) {
  const auto [count, rows] = hessians_for(use, graph, tokens);
  return count * rows * use.columns() * sizeof(float);
}

void InputMoments::add(const Inputs& inputs, std::span<const float> shares, const std::optional<View>& misses,
                       Machine& machine) {
  std::vector<float> roots = squared_lengths(inputs, machine);
  for (size_t t = 0; t < roots.size(); ++t)
    roots[t] = roots[t] > kNegligibleSquare ? std::sqrt(shares[t] / roots[t]) : 0;
  for (size_t t = 0; t < inputs.tokens(); ++t) {
    for (size_t slot = 0; slot < inputs.slots; ++slot) ++counts_[inputs.expert(t, slot)];
  }
  if (!inputs.is_shared) return add_by_expert(inputs, roots, machine);
  const Matrix features = transposed(inputs.rows, roots, machine);
  PackedOperand operand(features.view(), machine);
  operand.add_products(features.view(), sums_[0].view(), Part::lower);
  if (!misses) return;
  if (misses_.rows == 0) misses_ = Matrix(misses->columns, features.rows);
  operand.add_products(transposed(*misses, roots, machine).view(), misses_.view());
}

void InputMoments::add_by_expert(const Inputs& inputs, std::span<const float> factors, Machine& machine) {
  std::vector<std::vector<size_t>> rows(sums_.size());
  std::vector<std::vector<float>> roots(sums_.size());
  for (size_t t = 0; t < inputs.tokens(); ++t) {
    for (size_t slot = 0; slot < inputs.slots; ++slot) {
      rows[inputs.expert(t, slot)].push_back(inputs.row_of(t, slot));
      roots[inputs.expert(t, slot)].push_back(factors[t] * inputs.weight(t, slot));
    }
  }
  for (size_t expert = 0; expert < sums_.size(); ++expert) {
    if (rows[expert].empty()) continue;
    Matrix own(rows[expert].size(), inputs.rows.columns);
    for (size_t i = 0; i < own.rows; ++i)
      machine.kernels.scale(&inputs.rows(rows[expert][i], 0), own.columns, roots[expert][i], own[i]);
    Matrix& sums = sums_[expert];
    if (sums.rows == sums.columns) {
      const Matrix features = transposed(own.view(), {}, machine);
      PackedOperand(features.view(), machine).add_products(features.view(), sums.view(), Part::lower);
      continue;
    }
    for (size_t i = 0; i < own.rows; ++i) {
      for (size_t j = 0; j < own.columns; ++j) sums.values[j] += own[i][j] * own[i][j];
    }
  }
}

void InputMoments::check(const std::string& name) const {
  for (const Matrix& sums : sums_) {
    if (!std::isfinite(peak_of(sums.values)))
      throw Error("the inputs of {} are not finite; the model's weights are damaged", name);
  }
}

bool InputMoments::is_seldom_chosen(size_t expert) const {
  return counts_.size() > 1 && counts_[expert] < kLeastChoices;
}

double InputMoments::trace(size_t expert) const {
  const Matrix& sums = sums_[is_shared() ? 0 : expert];
  double total = 0;
  for (size_t i = 0; i < sums.columns; ++i) total += sums[i % sums.rows][i];
  return total;
}

Loss InputMoments::loss(size_t expert, std::span<const size_t> kept, Machine& machine) const {
  const Matrix& sums = sums_[is_shared() ? 0 : expert];
  const size_t tokens = std::max<size_t>(is_shared() ? tokens_ : counts_[expert], 1);
  if (is_shared() || (sums.rows > 1 && tokens >= kLeastPerInput * sums.columns))
    return Loss::of_hessian(sums, kept, Damping::for_sample(sums.columns, tokens), machine);
  // Mean squares are drawn towards their mean, the more so the fewer tokens they come from.
  std::vector<float> squares(sums.columns);
  const auto added = static_cast<float>(trace(expert) / sums.columns * (0.1 + 2.0 * kLeastChoices / tokens));
  for (size_t i = 0; i < squares.size(); ++i) squares[i] = sums[i % sums.rows][i] + added;
  return Loss::of_squares(squares, sums.columns);
}

std::vector<float> squared_lengths(const Inputs& inputs, const Machine& machine) {
  std::vector<float> lengths(inputs.tokens());
  machine.for_each(lengths.size(), [&](size_t t) {
    for (size_t slot = 0; slot < (inputs.is_shared ? 1 : inputs.slots); ++slot) {
      const float* row = &inputs.rows(inputs.row_of(t, slot), 0);
      const float weight = inputs.is_shared ? 1 : inputs.weight(t, slot);
      lengths[t] += machine.kernels.dot(row, row, inputs.rows.columns) * weight * weight;
    }
  });
  return lengths;
}

}  // namespace infer
