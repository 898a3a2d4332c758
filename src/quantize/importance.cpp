#include "quantize/importance.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/costs.h"
#include "quantize/input_walk.h"

namespace infer {

void SquareSums::add(const Inputs& inputs) {
  const size_t columns = inputs.rows.columns;
  counts_.resize(inputs.stack_size());
  sums_.resize(counts_.size() * columns);
  inputs.for_each([&](size_t expert, const float* row) {
    ++counts_[expert];
    for (size_t i = 0; i < columns; ++i) sums_[expert * columns + i] += row[i] * row[i];
  });
}

std::vector<float> SquareSums::means(const std::string& name) const {
  std::vector<float> all;
  for (const double sum : sums_) {
    if (!std::isfinite(sum)) throw Error("the inputs of {} are not finite; the model's weights are damaged", name);
    const float count = counts_[all.size() * counts_.size() / sums_.size()];
    all.push_back(count == 0 ? 1 : static_cast<float>(sum / count));
  }
  return all;
}

Importance measure_importance(const Graph& graph, const Sequences& text, const Machine& machine,
                              const Progress& progress) {
  std::map<std::string, SquareSums> sums;
  const auto add = [&](const std::string& matrix, const Inputs& inputs) {
    if (matrix.ends_with(".weight")) sums[matrix].add(inputs);  // any other is no tensor of the file's
  };
  const std::vector<Sequences> batches = text.batches();
  for (size_t b = 0; b < batches.size(); ++b) {
    for (InputWalk walk(graph, batches[b], machine); walk.stages_done() < walk.stages();) {
      walk.advance(add);
      progress("importance", b * walk.stages() + walk.stages_done(), batches.size() * walk.stages());
    }
  }
  Importance importance{.chunks = text.count(), .chunk_tokens = text.length};
  for (const auto& [name, squares] : sums) {
    importance.mean_squares[name] = squares.means(name);
    importance.counts[name] = squares.counts();
  }
  return importance;
}

std::vector<float> guessed_squares(const Graph& graph, const std::string& matrix) {
  const Norm* norm = nullptr;
  for (const Graph::Node& node : graph.nodes()) {
    if (std::holds_alternative<Norm>(node.op)) norm = &std::get<Norm>(node.op);
    const std::vector<const Tensor*> used = matrices_of(node.op);
    if (std::ranges::count(used, matrix, &Tensor::name) == 0 || norm == nullptr || norm->output != node.inputs[0])
      continue;
    std::vector<float> squares(graph.width(norm->output));
    for (size_t i = 0; i < squares.size(); ++i) {
      const size_t at = i % norm->gain.size();
      squares[i] = norm->gain[at] * norm->gain[at] + (norm->bias.empty() ? 0 : norm->bias[at] * norm->bias[at]);
    }
    return squares;
  }
  return {};
}

}  // namespace infer
