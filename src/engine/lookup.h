// Drafts from text that came before: the prompt, the answer so far, and earlier answers.
#pragma once

#include <bit>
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
  static constexpr size_t kLongestMatch = 512;
  static constexpr size_t kLongestCompared = 64;
  static constexpr size_t kLongCopy = 12;
  static constexpr size_t kLongestEdit = 24;

  /// Where the prediction for the next token stands.
  struct Source {
    bool is_earlier_answer = false;
    uint64_t place = 0;
    size_t matched = 0;  ///< how many tokens before it equal the latest; 0 if there is no prediction
  };

  static constexpr size_t square(size_t x) { return x * x; }
  /// Long matches that differ by less than two fifths share a hit rate.
  static constexpr size_t level_of(size_t matched) {
    return matched <= kLongCopy
               ? matched
               : kLongCopy + std::bit_width(square(std::min(matched, kLongestMatch)) / square(kLongCopy));
  }
  HitRate& rate(size_t matched) { return rates_[source_.is_earlier_answer ? 1 : 0][level_of(matched)]; }
  Token token_at(const Source& source, uint64_t place, std::span<const Token> tokens) const;
  size_t match_length(const Source& source, std::span<const Token> tokens) const;
  void look_past_edit(std::span<const Token> tokens);
  void consider(Source source, std::span<const Token> tokens);
  void extend(std::span<const Token> tokens);
  void search_answers(std::span<const Token> tokens);

  const AnswerIndex& answers_;
  Digest owner_;
  std::unordered_map<uint64_t, size_t> followers_;  ///< for a few tokens' hash, the position after their last use
  size_t seen_ = 0;
  Source source_;
  Source broken_;        ///< where the last long copy broke off
  size_t edit_end_ = 0;  ///< the length until which it may go on
  /// Every prediction is scored when its token is known, whether or not it was drafted, so this costs nothing.
  std::array<std::array<HitRate, 2 * kLongCopy>, 2> rates_;
};

}  // namespace infer
