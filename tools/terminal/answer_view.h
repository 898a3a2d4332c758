// Shows an answer as it arrives.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "infer/chat.h"
#include "text/markdown.h"
#include "text/word_wrapper.h"

namespace infer::cli {

/// The text goes to stdout, and the thinking to stderr. Where thinking cannot be dimmed, it stands between tags.
class AnswerView {
 public:
  struct Options {
    bool hides_thinking = false;
    /// On a terminal, Markdown is styled, lines break between words, and thinking is shown on stdout as well.
    bool is_for_reading = false;
  };

  explicit AnswerView(const Options& options);

  /// As Chat::answer(). However that ends, so does the line.
  ChatAnswer answer(Chat& chat, const PreparedRequest& request, const std::atomic<bool>& stop);

 private:
  void show(const ChatEvent& event);
  void finish();
  void show_thinking(std::string_view text);
  void end_thinking(bool has_answer);
  void write_thinking(std::string_view text);
  void write(std::string_view text);

  std::optional<WordWrapper> wrapper_;  ///< if it is read on a terminal
  bool shows_thinking_;
  bool dims_thinking_;
  std::optional<MarkdownStyler> styler_;
  bool is_thinking_ = false;
  bool is_mid_line_ = false;
};

/// A dim line on stderr, unless -q was given.
void remark(std::string_view text);

/// "9 tokens at 8.0/s", without the rate if there is none.
std::string answer_summary(const ChatUsage& usage);
/// In tokens a second. A prompt counts without what was in the KV cache.
double prefill_rate(const ChatUsage& usage);
double decode_rate(const ChatUsage& usage);

/// `limit` is what the user calls `max_tokens`.
void warn_if_cut_off(const End& end, size_t max_tokens, std::string_view limit);

}  // namespace infer::cli
