// The sources of drafts that run a network: a smaller model, or a model's own MTP head. Each follows one sequence.
#pragma once

#include <memory>

#include "engine/drafts.h"
#include "engine/generation.h"
#include "engine/setup.h"
#include "sample/sampler.h"

namespace infer {

class Drafter {
 public:
  /// `vocabulary` counts the tokens that it may draft.
  Drafter(const Graph& own, const Graph& target, size_t vocabulary);
  virtual ~Drafter() = default;

  /// Is told that the target's last step began with the positions [first, end) of this sequence, and had no other.
  virtual void follow(const Backend& /*target*/, const Generation& /*generation*/, size_t /*first*/, size_t /*end*/) {}
  DraftPlan plan(uint64_t request, std::span<const Token> tokens, size_t most, const StepRoom& room);
  /// `sampler` is the sequence's own: with the same random draws, the two agree more often.
  /// Nothing that it has cached under another `salt` is used.
  void draft(std::span<const Token> tokens, const std::string& salt, size_t length, Sampler& sampler,
             std::vector<Token>& draft, const std::atomic<bool>* abandon);

 private:
  /// Gets ready to draft `length` tokens, or gives false if it lacks the memory.
  virtual bool prepare(std::span<const Token> /*tokens*/, const std::string& /*salt*/, size_t /*length*/) {
    return true;
  }
  virtual size_t longest_draft(uint64_t request, std::span<const Token> tokens) const = 0;
  /// The logits after `tokens`, the last `drafted` of which are its own. Empty if that was abandoned.
  virtual std::span<const float> predict(std::span<const Token> tokens, size_t drafted,
                                         const std::atomic<bool>* abandon) = 0;

  size_t vocabulary_;
  double draft_cost_;
  HitRate rate_{0.7};
  size_t rests_ = 0;           ///< plans in a row that made no draft
  std::vector<Token> tokens_;  ///< the sequence, then the draft tokens
  size_t drafted_from_ = 0;
};

/// Throws unless the two have the same vocabulary.
std::unique_ptr<Drafter> make_draft_model(std::shared_ptr<const LoadedModel> model, const LoadedModel& target,
                                          const Setup& target_setup);
/// The target must outlive the result.
std::unique_ptr<Drafter> make_mtp_head(const LoadedModel& target, const Setup& target_setup);

}  // namespace infer
