#include "quantize/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/memory.h"
#include "quantize/backward.h"
#include "sample/sampler.h"

namespace infer {
namespace {

/// The probabilities, less one for a label that is drawn from them.
Matrix gradient_at_logits(View logits, size_t first_token, Machine& machine) {
  constexpr float kNegligible = -20;
  if (!all_finite({logits.first, logits.rows * logits.columns}))
    throw Error("the model's logits are not finite; its weights are damaged");
  Matrix gradient(logits.rows, logits.columns);
  machine.pool.for_each(logits.rows, [&](size_t t, size_t /*thread*/) {
    const std::span<const float> row(&logits(t, 0), logits.columns);
    const float peak = std::ranges::max(row);
    double total = 0;
    for (size_t i = 0; i < row.size(); ++i)
      total += gradient[t][i] = row[i] - peak > kNegligible ? std::exp(row[i] - peak) : 0;
    double left = total * static_cast<double>(std::mt19937_64(first_token + t)() >> 11) * 0x1p-53;
    size_t label = 0;
    while (label + 1 < row.size() && (left -= gradient[t][label]) >= 0) ++label;
    for (size_t i = 0; i < row.size(); ++i) gradient[t][i] *= static_cast<float>(1 / total);
    gradient[t][label] -= 1;
  });
  return gradient;
}

/// The most rows in a band. It depends on the model alone, so that every machine writes the same file.
size_t band_rows_for(const Graph& graph, std::span<const Stage> stages) {
  constexpr uint64_t kAllBandsBytes = 3'000'000'000;
  constexpr size_t kMostRows = 1024;
  uint64_t rows = 1;
  for (const Stage& stage : stages.first(stages.size() - 1)) {
    for (const Use& use : uses_in(graph, stage)) rows += use.matrix->rows();
  }
  return std::clamp<uint64_t>(kAllBandsBytes / sizeof(float) / rows, 1, kMostRows);
}

class Tally {
 public:
  Tally(const Sequences& text, size_t band_rows, Machine& machine)
      : text_(text), band_rows_(band_rows), machine_(machine) {}

  void start_batch(size_t first_token) {
    first_token_ = first_token;
    rows_seen_.clear();
  }

  void add(const Tensor& matrix, bool is_table, bool is_head, View gradient) {
    const size_t tokens = text_.tokens.size();
    Sensitivity& sums = all_[matrix.name];
    if (is_table) return add_to_hessian(gradient, sums.table_hessian);
    const size_t first_row = std::exchange(rows_seen_[matrix.name], rows_seen_[matrix.name] + gradient.columns);
    if (!is_head) add_bands(gradient, first_row, sums.bands);
    sums.tokens.resize(tokens);
    sums.rows.resize(std::max(sums.rows.size(), first_row + gradient.columns));
    for (size_t t = 0; t < gradient.rows; ++t) {
      const float* row = &gradient(t, 0);
      double length = 0;
      for (size_t i = 0; i < gradient.columns; ++i) {
        const double square = static_cast<double>(row[i]) * row[i];
        length += square;
        sums.rows[first_row + i] += square * (1.0 / tokens);
      }
      sums.tokens[first_token_ + t] += static_cast<float>(length);
    }
  }

  Sensitivities finish() && {
    for (auto& [name, sums] : all_) {
      if (!sums.rows.empty()) continue;
      sums.rows.resize(std::ranges::max(text_.tokens) + 1);
      for (const int32_t token : text_.tokens) sums.rows[token] += 1.0 / text_.tokens.size();
    }
    return std::move(all_);
  }

 private:
  void add_to_hessian(View gradient, Matrix& hessian) {
    if (hessian.rows == 0) hessian = Matrix(gradient.columns, gradient.columns);
    add_products(gradient.transposed(), gradient.transposed(), 1.0F / text_.tokens.size(), hessian.view(), Part::lower,
                 machine_.kernels, &machine_.pool);
  }

  void add_bands(View gradient, size_t first_row, std::vector<Band>& bands) {
    const size_t step = divide_up(gradient.columns, divide_up(gradient.columns, band_rows_));
    for (size_t first = 0; first < gradient.columns; first += step) {
      auto band = std::ranges::find(bands, first_row + first, &Band::first_row);
      if (band == bands.end()) band = bands.insert(band, {first_row + first});
      add_to_hessian(gradient.columns_from(first, std::min(step, gradient.columns - first)), band->hessian);
    }
  }

  const Sequences& text_;
  size_t band_rows_;
  Machine& machine_;
  Sensitivities all_;
  size_t first_token_ = 0;
  std::map<std::string, size_t> rows_seen_;  ///< in this batch
};

}  // namespace

uint64_t sensitivity_bytes(const ModelGraph& model) {
  const std::vector<Stage> stages = stages_of(model.graph);
  const size_t band_rows = band_rows_for(model.graph, stages);
  uint64_t floats = kBatchTokens * model.graph.width(model.logits);  // their gradient
  for (const Stage& stage : stages) {
    floats += kBatchTokens * model.graph.width(stage.output);
    if (stage.output == model.logits) continue;
    for (const Use& use : uses_in(model.graph, stage))
      floats += use.matrix->rows() * std::min(use.matrix->rows(), band_rows);
  }
  return floats * sizeof(float);
}

Sensitivities measure_sensitivities(const ModelGraph& model, const Sequences& text, Machine& machine,
                                    const Progress& progress) {
  const std::vector<Stage> stages = stages_of(model.graph);
  const std::vector<Sequences> batches = text.batches();
  Tally tally(text, band_rows_for(model.graph, stages), machine);
  // Going back through a stage takes about three times as long as going forward.
  size_t done = 0;
  const auto report = [&](size_t work) { progress("gradients", done += work, 4 * stages.size() * batches.size()); };

  for (const Sequences& batch : batches) {
    const size_t first_token = batch.tokens.data() - text.tokens.data();
    tally.start_batch(first_token);
    std::vector<Matrix> inputs(1);
    for (const Stage& stage : std::span(stages).first(stages.size() - 1)) {
      inputs.emplace_back(StageRun(model.graph, stage, batch, inputs.back().view(), machine)[stage.output]);
      report(1);
    }
    report(1);
    Matrix gradient;
    for (size_t s = stages.size(); s-- > 0; inputs.pop_back()) {
      const StageRun values(model.graph, stages[s], batch, inputs.back().view(), machine);
      const bool is_head = stages[s].output == model.logits;
      if (is_head) gradient = gradient_at_logits(values[model.logits], first_token, machine);
      const GradientWatcher watch = [&](const Tensor& matrix, bool is_table, View seen) {
        tally.add(matrix, is_table, is_head, seen);
      };
      gradient = backward(model.graph, stages[s], values, text.length, std::move(gradient), watch, machine);
      report(3);
    }
  }
  return std::move(tally).finish();
}

}  // namespace infer
