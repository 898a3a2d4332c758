// Choosing the drafts of a step, among all their sources and sequences.
#pragma once

#include "engine/drafters.h"
#include "engine/generation.h"
#include "engine/lookup.h"

namespace infer {

class Speculator {
 public:
  /// What it knows of one sequence.
  struct Track {
    Draft draft;  ///< for the present step
    std::optional<Lookup> lookup;
    HitRate grammar_rate{0.7};
    std::optional<std::pair<size_t, Token>> grammar_guess;  ///< at that position, until it is scored
  };

  struct Candidate {
    Generation& generation;
    Track& track;
    size_t most;  ///< tokens of a draft
  };

  /// The model and the setup must outlive it.
  Speculator(const LoadedModel& model, const Setup& setup);

  /// Fills in the drafts of all the sequences of a step that has `rows` without them.
  void draft(std::span<const Candidate> candidates, size_t rows, size_t spare_rows, const std::atomic<bool>* abandon);
  /// After a step that evaluated the positions [first, end) of one sequence, and nothing else.
  void follow(const Generation& generation, size_t first, size_t end);
  /// Keeps an answer for later requests with the same salt.
  void remember(const Generation& generation);
  StepCosts& costs() { return costs_; }

 private:
  void use_drafter(const auto& work);
  void propose(const Candidate& candidate);

  const Backend& backend_;
  StepCosts costs_;
  AnswerIndex answers_;
  std::unique_ptr<Drafter> drafter_;
};

}  // namespace infer
