// A dialect in one model's tokens.
#pragma once

#include <set>

#include "chat/dialect.h"
#include "chat/pattern.h"

namespace infer::chat {

/// Where a prompt leaves the model.
struct Opening {
  enum class Place {
    message,   ///< at its start, where it may begin to think
    thinking,  ///< which the prompt has opened
    answer,    ///< after thinking that the prompt has closed
    text,      ///< within one
  };

  Place place = Place::message;
  size_t tags = 0;           ///< which thinking it is in
  bool has_thought = false;  ///< something in that already
};

/// The patterns are the dialect's, under the same names.
struct Syntax {
  using Patterns = std::vector<Pattern>;

  /// The tokenizer must outlive it.
  Syntax(Dialect described, const Tokenizer& vocabulary);

  /// `is_message` says that a chat template made the prompt.
  Opening opening_of(std::span<const Token> prompt, bool is_message) const;
  /// The tokens that end this thinking. `has_begun` says that something was thought.
  std::vector<Token> closing_tokens(size_t tags, bool has_begun) const;

  Dialect dialect;
  const Tokenizer& tokenizer;
  std::set<Token> markers;  ///< the tokens in all the patterns

  Patterns thinking_open, thinking_close;
  Patterns text_open, text_close;
  Patterns first, leading, next;
  Patterns last;                       ///< the longest first
  Patterns before_value, after_value;  ///< for a string, and then for any other type
  Patterns separator, quote;           ///< one or none
  /// A raw value's closing tag that is plain text counts only before one of these. Without any, it always does.
  std::vector<std::string> after_closing_tag;
};

}  // namespace infer::chat
