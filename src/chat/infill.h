// Filling in the middle of a text: the prompt for it, and the limits that editors put on the answer.
#pragma once

#include "base/stopwatch.h"
#include "infer/chat.h"
#include "text/tokenizer.h"

namespace infer::chat {

/// Throws a UsageError if the model has no tokens for it.
std::vector<Token> infill_prompt(const Infill& infill, const Tokenizer& tokenizer);

/// Ends a text at the start of a line.
class LineFilter {
 public:
  explicit LineFilter(const LineLimits& limits) : limits_(limits) {}

  /// The text that is sure to stay. Nothing once stopped.
  std::string push(std::string_view text);
  bool stopped() const { return stopped_; }
  /// The indentation that was held back.
  std::string finish() { return std::exchange(indent_, std::nullopt).value_or(""); }

 private:
  LineLimits limits_;
  std::optional<Stopwatch> since_first_;
  std::optional<std::string> indent_;  ///< of a line that has nothing else yet
  bool stopped_ = false;
};

}  // namespace infer::chat
