#include "quantize/evaluation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantize/staged_model.h"
#include "sample/sampler.h"

namespace infer {
namespace {

/// Calls score(row, logits) for each position that predicts a scored token.
void predict(Engine& engine, std::span<const Token> chunk,
             const std::function<void(size_t row, std::span<const float> logits)>& score) {
  const size_t middle = chunk.size() / 2;
  engine.submit({.prompt = {chunk.begin(), chunk.end() - 1},
                 .max_tokens = 0,
                 .on_logits = [&](size_t position, std::span<const float> logits) { score(position - middle, logits); },
                 .logits_from = middle});
  while (!engine.idle()) engine.step();
}

class Comparison {
 public:
  void add(std::span<const float> reference, std::span<const float> logits, double normalizer) {
    const double reference_normalizer = log_sum_exp(reference);
    double divergence = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
      const double expected = reference[i] - reference_normalizer;
      divergence += std::exp(expected) * (expected - (logits[i] - normalizer));
    }
    divergences_.push_back(std::max(divergence, 0.0));
    const auto best = [](std::span<const float> row) { return std::ranges::max_element(row) - row.begin(); };
    agreements_ += best(reference) == best(logits) ? 1 : 0;
  }

  Evaluation::Divergence result() {
    std::ranges::sort(divergences_);
    const auto count = static_cast<double>(divergences_.size());
    const double rank = 0.99 * (count - 1);
    return {std::accumulate(divergences_.begin(), divergences_.end(), 0.0) / count,
            std::lerp(divergences_[static_cast<size_t>(rank)], divergences_[static_cast<size_t>(std::ceil(rank))],
                      rank - std::floor(rank)),
            agreements_ / count};
  }

 private:
  std::vector<double> divergences_;
  size_t agreements_ = 0;
};

/// Takes a text up to a model's head, and then gives a batch's logits at a time.
class StagedLogits {
 public:
  StagedLogits(const LoadedModel& model, const Sequences& text, Machine& machine,
               const std::function<void(size_t stage, size_t stages)>& report)
      : model_(model), batches_(text.batches()), values_(batches_.size()) {
    const std::vector<Stage> stages = layers_of(model_.graph);
    for (size_t s = 0; s < stages.size(); ++s) {
      runner_.reset();
      model_.forget_weights();
      runner_.emplace(model_.graph, stages[s], std::vector<Value>(), Substitutes(), text, machine);
      for (size_t b = 0; s + 1 < stages.size() && b < batches_.size(); ++b) {
        report(s, stages.size());
        runner_->run(batches_[b], values_[b]);
        runner_->hand_on(values_[b]);
      }
    }
    logits_ = stages.back().outputs[0];
  }

  View of_batch(size_t number) {
    runner_->run(batches_[number], values_[number]);
    return (*runner_)[logits_];
  }

 private:
  StagedModel model_;
  std::vector<Sequences> batches_;
  std::vector<BatchValues> values_;
  std::optional<StageRunner> runner_;
  Value logits_;
};

}  // namespace

Evaluation evaluate(Engine& engine, Engine* reference, const Sequences& chunks, const Progress& progress) {
  const size_t length = chunks.length;
  const size_t scored = length - 1 - length / 2;
  double surprise = 0;
  Comparison comparison;
  std::vector<std::vector<float>> expected(scored);
  for (size_t number = 0; number < chunks.count(); ++number) {
    progress("measuring", number, chunks.count());
    const std::span<const Token> chunk = chunks.tokens.subspan(number * length, length);
    if (reference != nullptr) {
      predict(*reference, chunk, [&](size_t row, auto logits) { expected[row].assign(logits.begin(), logits.end()); });
    }
    predict(engine, chunk, [&](size_t row, std::span<const float> logits) {
      const double normalizer = log_sum_exp(logits);
      surprise += normalizer - logits[chunk[length / 2 + row + 1]];
      if (reference != nullptr) comparison.add(expected[row], logits, normalizer);
    });
  }
  progress("measuring", chunks.count(), chunks.count());
  const size_t tokens = chunks.count() * scored;
  return {std::exp(surprise / tokens), tokens,
          reference != nullptr ? std::optional(comparison.result()) : std::nullopt};
}

Evaluation evaluate_by_stages(const LoadedModel& model, const LoadedModel& reference, const Sequences& chunks,
                              Machine& machine, const Progress& progress) {
  StagedLogits expected(reference, chunks, machine, [&](size_t s, size_t all) { progress("measuring", s, 2 * all); });
  StagedLogits found(model, chunks, machine, [&](size_t s, size_t all) { progress("measuring", all + s, 2 * all); });
  const std::vector<Sequences> batches = chunks.batches();
  double surprise = 0;
  size_t tokens = 0;
  Comparison comparison;
  for (size_t b = 0; b < batches.size(); ++b) {
    progress("measuring", 0, 0);
    const View right = expected.of_batch(b);
    const View logits = found.of_batch(b);
    for (size_t t = 0; t < logits.rows; ++t) {
      if (t % chunks.length < chunks.length / 2 || (t + 1) % chunks.length == 0) continue;
      const std::span<const float> row(&logits(t, 0), logits.columns);
      const double normalizer = log_sum_exp(row);
      surprise += normalizer - row[batches[b].tokens[t + 1]];
      comparison.add({&right(t, 0), right.columns}, row, normalizer);
      ++tokens;
    }
  }
  return {std::exp(surprise / tokens), tokens, comparison.result()};
}

}  // namespace infer
