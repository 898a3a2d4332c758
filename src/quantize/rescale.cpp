#include "quantize/rescale.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/costs.h"

namespace infer {
namespace {

/// A column grows by this power of its input's size over its own. One half would be best for the inputs alone, but
/// then a few columns set the steps of their whole groups of weights.
constexpr double kStrength = 0.3;
/// For the squares of those ratios, over their median.
constexpr double kLeastRatio = 0.1;
constexpr double kMostRatio = 1e5;

/// Either list of factors may be empty.
Tensor scaled(const Tensor& tensor, const std::vector<float>& by_row, const std::vector<float>& by_column) {
  return {tensor.name, tensor.shape, Encoding::f32, nullptr, [=](size_t first, size_t count, std::byte* out) {
            for (size_t row = first; row < first + count; ++row, out += tensor.columns() * sizeof(float)) {
              std::vector<float> weights = tensor.decode_rows(row, 1);
              for (size_t i = 0; i < by_column.size(); ++i) weights[i] *= by_column[i];
              for (size_t i = 0; !by_row.empty() && i < weights.size(); ++i) weights[i] *= by_row[row];
              std::memcpy(out, weights.data(), weights.size() * sizeof(float));
            }
          }};
}

/// Adds each column's share of the matrix's squares.
void add_column_shares(const Tensor& matrix, std::vector<double>& shares) {
  std::vector<double> squares(matrix.columns());
  for (size_t row = 0; row < matrix.rows(); ++row) {
    const std::vector<float> weights = matrix.decode_rows(row, 1);
    for (size_t i = 0; i < weights.size(); ++i) squares[i] += weights[i] * weights[i];
  }
  const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
  for (size_t i = 0; total > 0 && i < squares.size(); ++i) shares[i] += squares[i] / total;
}

class Rescaler {
 public:
  Rescaler(const LoadedModel& model, const Importance& importance, const std::set<std::string>& free)
      : graph_(model.network.graph), importance_(importance), free_(free), result_(model.checkpoint) {}

  Checkpoint run() && {
    for (const Graph::Node& node : graph_.nodes()) {
      if (const auto* norm = std::get_if<Norm>(&node.op)) take_from(*norm, node);
      if (const auto* gated = std::get_if<GatedMatmul>(&node.op)) take_from(*gated, node);
    }
    return std::move(result_);
  }

 private:
  void take_from(const Norm& norm, const Graph::Node& node) {
    const Tensor* gain = find(norm.name + ".weight");
    if (gain == nullptr || gain->decode_all() != norm.gain || norm.gain.size() != graph_.width(norm.output)) return;
    const std::vector<float> inverses = grow_columns(node.outputs[0]);
    scale_vector(norm.name + ".weight", inverses);
    scale_vector(norm.name + ".bias", inverses);
  }

  void take_from(const GatedMatmul& gated, const Graph::Node& node) {
    const std::string& name = gated.up.weight.name;
    if (!may_change(name, node) || find(name)->shape != gated.up.weight.shape) return;
    const std::vector<float> inverses = grow_columns(node.outputs[0]);
    if (inverses.empty()) return;
    *find(name) = scaled(*find(name), inverses, {});
    scale_vector(name.substr(0, name.rfind('.')) + ".bias", inverses);
  }

  /// Gives the factors that the value now needs, or none if nothing was changed.
  std::vector<float> grow_columns(Value value) {
    const std::set<std::string> names = matrices_fed_by(value);
    if (names.empty()) return {};
    const std::vector<float>& inputs = importance_.mean_squares.at(*names.begin());
    std::vector<double> ratios(inputs.size());
    for (const std::string& name : names) add_column_shares(*find(name), ratios);
    for (size_t i = 0; i < ratios.size(); ++i) ratios[i] = ratios[i] > 0 ? inputs[i] / ratios[i] : 0;
    std::vector<double> sorted = ratios;
    std::ranges::sort(sorted);
    const double median = sorted[sorted.size() / 2];
    if (median == 0) return {};

    std::vector<float> factors(ratios.size());
    for (size_t i = 0; i < factors.size(); ++i)
      factors[i] = static_cast<float>(std::pow(std::clamp(ratios[i] / median, kLeastRatio, kMostRatio), kStrength / 2));
    for (const std::string& name : names) *find(name) = scaled(*find(name), {}, factors);
    for (float& factor : factors) factor = 1 / factor;
    return factors;
  }

  /// None unless the value is only ever multiplied by matrices that may change.
  std::set<std::string> matrices_fed_by(Value value) const {
    std::set<std::string> names;
    for (const Graph::Node& node : graph_.nodes()) {
      const auto reads = std::ranges::count(node.inputs, value);
      if (reads == 0) continue;
      if (reads > 1 || node.inputs[0] != value || matrices_of(node.op).empty()) return {};
      for (const Tensor* matrix : matrices_of(node.op)) {
        if (!may_change(matrix->name, node)) return {};
        names.insert(matrix->name);
      }
    }
    return names;
  }

  /// Whether it is free, and no other node has it. A head that is also the embedding stays.
  bool may_change(const std::string& name, const Graph::Node& owner) const {
    return free_.contains(name) && std::ranges::none_of(graph_.nodes(), [&](const Graph::Node& node) {
             if (const auto* embed = std::get_if<Embed>(&node.op)) return embed->table.name == name;
             return &node != &owner && std::ranges::count(matrices_of(node.op), name, &Tensor::name) > 0;
           });
  }

  void scale_vector(const std::string& name, const std::vector<float>& factors) {
    if (Tensor* vector = find(name)) *vector = scaled(*vector, {}, factors);
  }

  Tensor* find(const std::string& name) {
    const auto found = std::ranges::find(result_.tensors, name, &Tensor::name);
    return found == result_.tensors.end() ? nullptr : &*found;
  }

  const Graph& graph_;
  const Importance& importance_;
  const std::set<std::string>& free_;
  Checkpoint result_;
};

}  // namespace

Checkpoint rescaled(const LoadedModel& model, const Importance& importance, const std::set<std::string>& free) {
  return Rescaler(model, importance, free).run();
}

}  // namespace infer
