// The latest answers, indexed by the runs of tokens in them, for later requests to draft from.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "cache/digest.h"
#include "infer/sampling.h"

namespace infer {

uint64_t hash_of_run(std::span<const Token> run);

/// It takes about 3 MB at most; the oldest answers give way. A place counts all tokens that were ever added.
class AnswerIndex {
 public:
  /// Longest first.
  static constexpr std::array<size_t, 2> kRuns = {8, 3};
  static constexpr Token kNone = -1;

  explicit AnswerIndex(size_t most_tokens = 1 << 18) : most_tokens_(most_tokens) {}

  void add(const Digest& owner, std::span<const Token> answer);
  /// The place after the latest occurrence of the run in this owner's answers. The tokens there may be others, if two
  /// runs have the same hash, but they are never another owner's.
  std::optional<uint64_t> find(const Digest& owner, std::span<const Token> run) const;
  /// kNone between two answers, and for what has given way.
  Token at(uint64_t place) const;

 private:
  struct Answer {
    uint64_t start;
    Digest owner;
  };

  size_t slot_of(const Digest& owner, std::span<const Token> run) const;

  size_t most_tokens_;
  uint64_t end_ = 0;
  std::vector<Token> ring_;
  std::vector<uint32_t> followers_;  ///< by a run's hash, where in the ring it was last followed
  std::deque<Answer> answers_;
};

}  // namespace infer
