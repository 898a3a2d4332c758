// The log-probabilities of a request's tokens, from the model's own distribution.
#pragma once

#include <queue>
#include <span>
#include <vector>

#include "sample/sampler.h"

namespace infer::cli {

/// A candidate's `logit` is its log-probability here.
struct Logprobs {
  Candidate chosen;
  std::vector<Candidate> likeliest;
};

class LogprobRecorder {
 public:
  explicit LogprobRecorder(size_t alternatives) : alternatives_(alternatives) {}

  /// For each position from the prompt's last. A step may give several before their tokens.
  void add_logits(std::span<const float> logits) { unused_.emplace(logits.begin(), logits.end()); }

  Logprobs take(int32_t token) {
    const std::vector<float> logits = std::move(unused_.front());
    unused_.pop();
    const double normalizer = log_sum_exp(logits);
    Logprobs result = {{token, static_cast<float>(logits[token] - normalizer)}};
    select_largest(logits, alternatives_, result.likeliest);
    for (Candidate& other : result.likeliest) other.logit = static_cast<float>(other.logit - normalizer);
    return result;
  }

 private:
  size_t alternatives_;
  std::queue<std::vector<float>> unused_;
};

}  // namespace infer::cli
