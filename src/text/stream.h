// From generated tokens to the text that may be shown, a step at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace infer {

struct DecodeOptions {
  bool show_control = false;
  /// Drop the space that SentencePiece puts before a text: right for a new text, wrong for a continuation.
  bool drop_prefix_space = false;
};

/// Gives only valid UTF-8: the start of a character waits for its end, and malformed bytes become U+FFFD.
class StreamDecoder {
 public:
  /// The tokenizer must outlive the decoder, and stay where it is.
  explicit StreamDecoder(const Tokenizer& tokenizer, const DecodeOptions& options = {});

  /// The text that this token completes.
  std::string push(Token token);
  bool is_within_character() const { return !held_.empty(); }
  /// U+FFFD if the tokens ended inside a character.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool show_control_;
  bool drop_space_;
  std::string held_;
};

/// Ends a text before the first stop string to be completed (the longest, of several completed by one byte). The
/// result does not depend on how the text is divided among the calls.
class StopFilter {
 public:
  /// Throws a UsageError for an empty string.
  explicit StopFilter(std::vector<std::string> stops);

  /// The text that can no longer be part of a stop string. Nothing once stopped.
  std::string push(std::string_view text);
  bool stopped() const { return !found_.empty(); }
  /// The stop string that has ended it.
  const std::string& found() const { return found_; }
  /// What was held back as the possible start of a stop string.
  std::string finish();

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace infer
