// Telling a model's thinking from its answer, as the text arrives.
#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace infer {

constexpr std::string_view kThinkingOpening = "<think>";
constexpr std::string_view kThinkingClosing = "</think>";
/// Between that and a constrained answer.
constexpr std::string_view kAfterThinking = "\n\n";

/// Where a prompt leaves the model.
enum class Opening {
  answer,
  fresh,     ///< at the start of a message, where it may begin to think
  thinking,  ///< since the template has written the opening tag
  header,    ///< of a message in Harmony
};

/// `is_message` says that a chat template made the prompt.
Opening opening_of(const Tokenizer& tokenizer, std::span<const Token> prompt, bool is_message);

/// Thinking stands between <think> and </think> at the start of a message. The tags, and the blanks after each, are
/// dropped.
class ThinkingSplitter {
 public:
  struct Parts {
    std::string thinking;
    std::string answer;
  };

  /// A constrained answer keeps its own blanks, which follow kAfterThinking.
  explicit ThinkingSplitter(Opening opening, bool is_constrained = false);

  Parts push(std::string_view text);
  /// What was held back as the possible start of a tag.
  Parts finish();

 private:
  enum class Place { start, before_thinking, thinking, before_answer, answer };

  Place place_;
  bool is_constrained_;
  std::string held_;
};

}  // namespace infer
