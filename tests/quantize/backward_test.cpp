// The backward rules against PyTorch's gradients, through each family's tiny model.
#include "quantize/backward/backward.h"

#include <cmath>

#include "base/format.h"
#include "formats/gguf.h"
#include "formats/tensor_names.h"
#include "library/opening.h"
#include "quantize/staged_model.h"
#include "quantize/tensor_kinds.h"
#include "tests/support/models.h"

namespace infer {
namespace {

std::vector<std::string> families_with_gradients() {
  std::vector<std::string> names;
  for (const Tensor& tensor : read_gguf(test::fixture("gradients.gguf")).tensors) names.push_back(tensor.name);
  return names;
}

class Gradients : public ::testing::TestWithParam<std::string> {
 protected:
  /// At the rows of the embedding, of the sum that make_gradients.py describes over the last of the sequences.
  Matrix at_embedding(const Sequences& text) {
    const Graph& graph = staged_.graph;
    const std::vector<Stage> layers = layers_of(graph);
    std::vector<BatchValues> inputs(1);
    for (const Stage& layer : layers) {
      StageRunner runner(graph, layer, {}, {}, text, machine_);
      BatchValues& values = inputs.emplace_back(BatchValues(inputs.back()));
      runner.run(text, values);
      runner.hand_on(values);
    }
    const size_t start = text.tokens.size() - text.length;
    BatchValues gradients;
    Matrix& weights = gradients[model_.network.logits] = Matrix(text.tokens.size(), model_.vocabulary_size());
    for (size_t t = 0; t < text.length; ++t) {
      for (size_t i = 0; i < weights.columns; ++i) weights[start + t][i] = std::sin(static_cast<float>(t + 3 * i));
    }
    for (size_t number = layers.size(); number-- > 0;) {
      Backward backward(graph, layers[number], machine_);
      StageRunner runner(graph, layers[number], backward.wanted(), {}, text, machine_);
      runner.run(text, inputs[number]);
      backward.run(runner, text.length, gradients);
    }
    Matrix sums(256, model_.checkpoint.find(kEmbeddingName)->columns());
    for (const Graph::Node& node : graph.nodes()) {
      const auto* embed = std::get_if<Embed>(&node.op);
      if (embed == nullptr || embed->table.name != kEmbeddingName) continue;
      for (size_t t = 0; t < text.tokens.size(); ++t) {
        for (size_t i = 0; i < sums.columns; ++i)
          sums[text.tokens[t]][i] += embed->scale * gradients.at(embed->output)[t][i];
      }
    }
    return sums;
  }

  const LoadedModel model_{open_checkpoint(test::fixture("models/" + GetParam()))};
  const StagedModel staged_{model_};
  Machine machine_{2};
};

TEST_P(Gradients, AreThoseOfPyTorch) {
  const Checkpoint cases = read_gguf(test::fixture("gradients.gguf"));
  const std::vector<int64_t> own = cases.metadata.integers("tokens");
  std::vector<int32_t> tokens(own.rbegin(), own.rend());  // another sequence comes first, and must get nothing
  tokens.insert(tokens.end(), own.begin(), own.end());
  machine_.is_exact = true;
  const Matrix found = at_embedding({tokens, own.size()});
  const std::vector<float> expected = cases.find(GetParam())->decode_all();
  EXPECT_LT(test::largest_difference(std::span(found[1], expected.size()), expected), 1e-4 * peak_of(expected));
}

TEST_P(Gradients, EveryLargeMatrixIsCalibrated) {
  for (const Use& use : uses_in(staged_.graph, {0, staged_.graph.nodes().size()})) {
    const Tensor* tensor = model_.checkpoint.find(use.name);
    const bool is_small =
        tensor == nullptr || !is_matrix(*tensor) || is_steering(*tensor) || kind_in(use.name) == "ssm_ba";
    EXPECT_TRUE(is_small || std::ranges::count(staged_.names, use.name) == 1) << use.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Gradients, ::testing::ValuesIn(families_with_gradients()),
                         [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace infer
