// Drafting a sequence's next tokens, so that one step can check several. A draft token never changes a result: each
// token is still chosen from the model's own logits, and the draft tokens after the first wrong one are dropped.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "infer/sampling.h"

namespace infer {

constexpr size_t kLongestDraft = 15;
/// Hit rates are noisy, so a draft must promise at least this.
constexpr double kLeastSpeedup = 1.1;

/// How often draft tokens have been right lately.
class HitRate {
 public:
  explicit HitRate(double assumed = 0.5) : hits_(assumed * tries_) {}

  double value() const { return hits_ / tries_; }

  void record(bool hit) {
    constexpr double kMemory = 0.96;
    hits_ = hits_ * kMemory + (hit ? 1 : 0);
    tries_ = tries_ * kMemory + 1;
  }

 private:
  double tries_ = 3;
  double hits_;
};

struct DraftPlan {
  size_t length = 0;
  double speedup = 1;
};

/// The length that gives the most tokens in a given time. chances[i] is that of draft token i if all before it are
/// right; `draft_cost` is the time to make one draft token, as a share of a plain step.
DraftPlan plan_draft(std::span<const double> chances, double draft_cost);

/// Finds where the latest tokens occurred before, in the prompt or the answer, and drafts what followed there.
class Lookup {
 public:
  explicit Lookup(std::span<const Token> prompt);

  /// `tokens` is the whole sequence, which only ever grows.
  DraftPlan plan(std::span<const Token> tokens, size_t most);
  /// For the length that the last plan gave.
  void draft(std::span<const Token> tokens, size_t length, std::vector<Token>& draft) const;

 private:
  static constexpr size_t kLongestMatch = 12;

  void extend(std::span<const Token> tokens);

  std::unordered_map<uint64_t, size_t> followers_;  ///< for a few tokens' hash, the position after their last use
  size_t seen_ = 0;
  size_t source_ = 0;   ///< where the prediction for the next token stands
  size_t matched_ = 0;  ///< how many tokens before it equal the latest; 0 if there is no prediction
  /// By matched_. Every prediction is scored when its token is known, whether or not it was drafted, so this costs
  /// nothing.
  std::array<HitRate, kLongestMatch + 1> rates_;
};

}  // namespace infer
