// Drafts from text that came before: the prompt, the answer so far, and earlier answers.
#pragma once

#include <unordered_map>

#include "engine/answer_index.h"
#include "engine/drafts.h"

namespace infer {

/// Finds where the latest tokens occurred before, and drafts what followed there.
class Lookup {
 public:
  /// Of `answers`, which must outlive it, it reads only the owner's.
  Lookup(std::span<const Token> prompt, const AnswerIndex& answers, const Digest& owner);

  /// Adds up to `most` tokens to an empty draft. `tokens` is the whole sequence, which only ever grows.
  void propose(std::span<const Token> tokens, size_t most, Draft& draft);

 private:
  static constexpr size_t kLongestMatch = 64;
  static constexpr size_t kLongCopy = 12;

  /// Where the prediction for the next token stands.
  struct Source {
    bool is_earlier_answer = false;
    uint64_t place = 0;
    size_t matched = 0;  ///< how many tokens before it equal the latest; 0 if there is no prediction
  };

  /// Longer matches share their hit rates.
  static constexpr size_t level_of(size_t matched) {
    return matched <= kLongCopy ? matched : kLongCopy + 1 + (std::min(matched, kLongestMatch) - kLongCopy) / 8;
  }
  HitRate& rate(size_t matched) { return rates_[source_.is_earlier_answer ? 1 : 0][level_of(matched)]; }
  Token token_at(const Source& source, uint64_t place, std::span<const Token> tokens) const;
  void consider(Source source, std::span<const Token> tokens);
  void extend(std::span<const Token> tokens);
  void search_answers(std::span<const Token> tokens);

  const AnswerIndex& answers_;
  Digest owner_;
  std::unordered_map<uint64_t, size_t> followers_;  ///< for a few tokens' hash, the position after their last use
  size_t seen_ = 0;
  Source source_;
  /// Every prediction is scored when its token is known, whether or not it was drafted, so this costs nothing.
  std::array<std::array<HitRate, 2 * kLongCopy>, 2> rates_;
};

}  // namespace infer
