// Choosing the next token from logits: bias, penalties, a grammar, top-k, top-p, min-p, then temperature.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace infer {
namespace grammar {
class Matcher;
}  // namespace grammar

/// As built, every stage but the draw is off.
struct SamplerSettings {
  std::vector<std::pair<int32_t, float>> logit_bias;
  size_t penalty_window = 0;  ///< how many of the latest tokens are penalized
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  size_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float temperature = 1;  ///< 0 takes the most likely token
  uint64_t seed = 0;
};

struct Candidate {
  int32_t token;
  float logit;
};

/// Replaces `best` with the `count` largest logits, in descending order; among equals the lower id is first.
void select_largest(std::span<const float> logits, size_t count, std::vector<Candidate>& best);

bool all_finite(std::span<const float> logits);

/// Subtracting this from logits gives log-probabilities.
double log_sum_exp(std::span<const float> logits);

/// Has no state but its working memory: a choice depends on the settings, the logits and the history alone.
class Sampler {
 public:
  explicit Sampler(SamplerSettings settings) : settings_(std::move(settings)) {}

  /// `history` is the sequence so far, prompt included. The logits are finite, and cover all its ids.
  int32_t choose(std::span<const float> logits, std::span<const int32_t> history);
  /// The same among the tokens that the matcher allows. Throws an Error if there is none.
  int32_t choose(std::span<const float> logits, std::span<const int32_t> history, grammar::Matcher& matcher);

  /// How many of the largest logits decide a choice; 0 if others may too.
  size_t deciding_logits() const;
  /// The same choice from only some logits, which include those. `tokens` are their ids, in rising order.
  int32_t choose_among(std::span<const float> logits, std::span<const int32_t> tokens, size_t position);

 private:
  bool penalizes() const;
  std::span<const float> adjust(std::span<const float> logits, std::span<const int32_t> history);
  void shortlist(std::span<const float> logits);
  int32_t draw(size_t position) const;

  SamplerSettings settings_;
  std::vector<float> adjusted_;
  std::vector<int32_t> recent_;
  std::vector<Candidate> candidates_;
  std::vector<float> allowed_logits_;
  std::vector<int32_t> allowed_;
};

}  // namespace infer
