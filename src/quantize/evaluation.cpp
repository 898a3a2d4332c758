#include "quantize/evaluation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

}  // namespace infer
