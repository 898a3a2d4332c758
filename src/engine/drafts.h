// Drafting a sequence's next tokens, so that one step can check several. A draft token never changes a result: each
// token is still chosen from the model's own logits, and the draft tokens after the first wrong one are dropped.
#pragma once

#include <span>
#include <vector>

#include "engine/step_costs.h"
#include "infer/sampling.h"

namespace infer {

constexpr size_t kLongestDraft = 64;
/// Hit rates are noisy, so a draft must promise at least this.
constexpr double kLeastSpeedup = 1.1;

/// How often draft tokens have been right lately.
class HitRate {
 public:
  /// It remembers about `span` tokens, and what it assumes counts as an eighth of that.
  explicit HitRate(double assumed = 0.5, double span = 24)
      : memory_(1 - 1 / span), tries_(span / 8), hits_(assumed * tries_) {}

  double value() const { return hits_ / tries_; }

  void record(bool hit) {
    hits_ = hits_ * memory_ + (hit ? 1 : 0);
    tries_ = tries_ * memory_ + 1;
  }

 private:
  double memory_;
  double tries_;
  double hits_;
};

struct Draft {
  std::vector<Token> tokens;
  std::vector<double> chances;  ///< of each token, if all before it are right

  void clear() {
    tokens.clear();
    chances.clear();
  }
};

/// A step before any drafts are added.
struct StepRoom {
  const StepCosts& costs;
  size_t rows;
  size_t spare_rows;
};

struct DraftPlan {
  std::vector<size_t> lengths;  ///< for each sequence
  double speedup = 1;
};

/// The lengths that give the most tokens in a given time, from the chances of each sequence's draft. `draft_cost` is
/// the time to make one draft token, as a share of a step of one.
DraftPlan plan_drafts(std::span<const std::span<const double>> chances, const StepRoom& room, double draft_cost = 0);

}  // namespace infer
