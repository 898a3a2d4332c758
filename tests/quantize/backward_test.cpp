// The backward pass against finite differences of the reference backend.
#include "quantize/backward.h"

#include <numeric>
#include <random>

#include "backend/reference.h"
#include "base/format.h"
#include "engine/loaded_model.h"
#include "graph/costs.h"
#include "library/opening.h"
#include "tests/support/models.h"

namespace infer {
namespace {

/// Past a page of the cache, a run of the attention's rule, and Mistral's window.
constexpr size_t kLength = 140;

class Backward : public ::testing::TestWithParam<const char*> {
 protected:
  Backward() : checkpoint_(open_checkpoint(test::fixture(str("models/{}", GetParam())))) {
    for (int32_t& token : tokens_) token = static_cast<int32_t>(random_() % 256);
  }

  Matrix normal(size_t rows, size_t columns) {
    Matrix matrix(rows, columns);
    for (float& value : matrix.values) value = std::normal_distribution<float>()(random_);
    return matrix;
  }

  /// Σ weights · logits, with `step` times `direction` added to one tensor.
  double objective(const Matrix& weights, const std::string& name, const Matrix& direction, float step) const {
    Checkpoint moved = checkpoint_;
    Tensor& tensor = test::tensor(moved, name);
    std::vector<float> values = tensor.decode_all();
    for (size_t i = 0; i < values.size(); ++i) values[i] += step * direction.values[i];
    tensor = Tensor::of_floats(name, tensor.shape, values);
    const ModelGraph model = build_graph(moved);
    const auto backend = make_reference_backend(model.graph, {tokens_.size(), tokens_.size(), CacheEncoding::f32});
    const uint32_t pages[] = {0, 1, 2, 3, 4, 5};
    backend->reserve_pages({std::size(pages), std::size(pages)});
    Batch batch{tokens_,
                {{0, kLength, 0, pages}, {kLength, kLength, 0, std::span(pages).last(3)}},
                std::vector<size_t>(tokens_.size())};
    for (Segment& segment : batch.segments) segment.is_long = kLength > longest_short_sequence(model.graph);
    std::iota(batch.outputs.begin(), batch.outputs.end(), 0);
    backend->step(batch);
    return std::inner_product(weights.values.begin(), weights.values.end(), backend->read(model.logits).begin(), 0.0);
  }

  Checkpoint checkpoint_;
  std::mt19937 random_;
  std::vector<int32_t> tokens_ = std::vector<int32_t>(2 * kLength);
};

TEST_P(Backward, MatchesFiniteDifferences) {
  const ModelGraph model = build_graph(checkpoint_);
  ASSERT_TRUE(is_differentiable(model.graph));
  Machine machine(2);
  const Sequences text{tokens_, kLength};
  const std::vector<Stage> stages = stages_of(model.graph);
  std::vector<std::unique_ptr<StageRun>> runs;
  runs.reserve(stages.size());
  for (const Stage& stage : stages) {
    runs.push_back(std::make_unique<StageRun>(model.graph, stage, text,
                                              stage.input ? (*runs.back())[*stage.input] : View{}, machine));
  }

  // Each tensor's own gradient follows from those that are watched.
  std::map<std::string, Matrix> slopes;
  const Matrix weights = normal(tokens_.size(), model.graph.width(model.logits));
  Matrix gradient = weights;
  for (size_t s = stages.size(); s-- > 0;) {
    std::map<std::string, size_t> rows_seen;
    const auto watch = [&](const Tensor& matrix, bool is_table, View given) {
      const Tensor& whole = test::tensor(checkpoint_, matrix.name);
      Matrix& slope = slopes.try_emplace(matrix.name, whole.rows(), whole.columns()).first->second;
      for (size_t t = 0; is_table && t < given.rows; ++t) {
        const size_t row = matrix.name == "token_embd.weight" ? tokens_[t] : t % kLength;
        for (size_t i = 0; i < given.columns; ++i) slope[row][i] += given(t, i);
      }
      for (const Use& use : uses_in(model.graph, stages[s])) {
        if (use.matrix->name != matrix.name) continue;
        const size_t first = std::exchange(rows_seen[matrix.name], rows_seen[matrix.name] + given.columns);
        add_products(given.transposed(), (*runs[s])[use.input].transposed(), 1,
                     slope.view().rows_from(first, given.columns), Part::whole, machine.kernels, nullptr);
      }
    };
    gradient = backward(model.graph, stages[s], *runs[s], kLength, std::move(gradient), watch, machine);
  }

  EXPECT_GE(slopes.size(), 9);
  for (const auto& entry : slopes) {
    const std::string& name = entry.first;
    const Matrix& slope = entry.second;
    if (name.starts_with("blk.1")) continue;  // the first layer's gradients have come through it
    constexpr float kStep = 1e-4F;
    const Matrix direction = normal(slope.rows, slope.columns);
    const double expected =
        (objective(weights, name, direction, kStep) - objective(weights, name, direction, -kStep)) / (2 * kStep);
    const auto dot = [&](const Matrix& other) {
      return std::inner_product(slope.values.begin(), slope.values.end(), other.values.begin(), 0.0);
    };
    EXPECT_NEAR(dot(direction), expected, 2e-3 * std::sqrt(dot(slope))) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Backward,
                         ::testing::Values("llama", "mistral", "qwen2", "qwen3", "gpt2", "gemma3", "granite",
                                           "mistral3", "phi3"));

}  // namespace
}  // namespace infer
