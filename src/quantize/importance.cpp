#include "quantize/importance.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/costs.h"
#include "quantize/uses.h"

namespace infer {

namespace {

/// Of the inputs of a matrix, or of each of a stack's.
struct SquareSums {
  void add(const Use& use, const Inputs& inputs) {
    const size_t columns = use.columns();
    counts.resize(use.matrices());
    sums.resize(counts.size() * columns);
    for (size_t t = 0; t < inputs.tokens(); ++t) {
      for (size_t slot = 0; slot < inputs.slots; ++slot) {
        const size_t expert = inputs.expert(t, slot);
        const float* row = &inputs.rows(inputs.row_of(t, slot), 0);
        ++counts[expert];
        for (size_t i = 0; i < columns; ++i) sums[expert * columns + i] += row[i] * row[i];
      }
    }
  }

  /// They are one for an expert that no token chose.
  std::vector<float> means(const std::string& name) const {
    std::vector<float> all;
    for (const double sum : sums) {
      if (!std::isfinite(sum)) throw Error("the inputs of {} are not finite; the model's weights are damaged", name);
      const float count = counts[all.size() * counts.size() / sums.size()];
      all.push_back(count == 0 ? 1 : static_cast<float>(sum / count));
    }
    return all;
  }

  std::vector<double> sums;
  std::vector<float> counts;
};

/// Takes some batches through a stage.
void add_squares(const Graph& graph, const Stage& stage, const Sequences& text, std::vector<BatchValues>& values,
                 std::map<std::string, SquareSums>& sums, Machine& machine) {
  std::vector<Use> uses = uses_in(graph, stage);
  // A name with another ending is no tensor of the file's.
  std::erase_if(uses, [](const Use& use) { return use.table != nullptr || !use.name.ends_with(".weight"); });
  std::vector<Value> wanted;
  for (const Use& use : uses) std::ranges::copy(use.operands(), std::back_inserter(wanted));
  const bool is_head = stage.end == graph.nodes().size() && !uses.empty();
  StageRunner runner(graph, is_head ? stage.until(uses.back().node) : stage, wanted, {}, text, machine);
  const std::vector<Sequences> batches = text.batches();
  for (size_t b = 0; b < batches.size(); ++b) {
    runner.run(batches[b], values[b]);
    for (const Use& use : uses) sums[use.name].add(use, Inputs(use, runner));
    runner.hand_on(values[b]);
  }
}

}  // namespace

Importance measure_importance(const Graph& graph, const Sequences& text, Machine& machine, const Progress& progress) {
  constexpr size_t kBatchesAtOnce = 16;
  const Graph unfused = graph.unfused();
  const std::vector<Stage> stages = stages_of(unfused);
  const size_t step = kBatchesAtOnce * text.batch_tokens();
  std::map<std::string, SquareSums> sums;
  for (size_t first = 0; first < text.tokens.size(); first += step) {
    const Sequences some = {text.tokens.subspan(first, std::min(step, text.tokens.size() - first)), text.length};
    std::vector<BatchValues> values(kBatchesAtOnce);
    for (size_t s = 0; s < stages.size(); ++s) {
      add_squares(unfused, stages[s], some, values, sums, machine);
      progress("importance", first * stages.size() + (s + 1) * some.tokens.size(), text.tokens.size() * stages.size());
    }
  }
  Importance importance{.chunks = text.count(), .chunk_tokens = text.length};
  for (const auto& [name, squares] : sums) {
    importance.mean_squares[name] = squares.means(name);
    importance.counts[name] = squares.counts;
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
