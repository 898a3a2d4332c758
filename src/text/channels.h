// Answers that are divided into channels: gpt-oss's Harmony format, Gemma 4's and Mistral's.
#pragma once

#include <string>
#include <string_view>

#include "text/thinking.h"

namespace infer {

/// Leaves out the channels' headers, and puts thinking between <think> and </think> and a tool call between
/// <tool_call> and </tool_call>, as other models do.
class ChannelReader {
 public:
  /// A text that is not a chat's message stays as it is, but shows the end of any thinking that its prompt opened.
  explicit ChannelReader(bool is_message, Opening opening = Opening::fresh)
      : is_message_(is_message),
        opens_in_thinking_(opening == Opening::thinking),
        header_(opening == Opening::header ? Header::until_message : Header::none),
        has_channels_(opening == Opening::header) {}

  /// Takes a token's piece and the text that it was decoded to, and gives what is shown.
  std::string push(std::string_view piece, std::string text);
  /// What closes a call.
  std::string finish();

 private:
  enum class Header { none, until_message, until_newline };

  std::string enter(bool thinking);
  std::string enter_message();

  bool is_message_;
  bool opens_in_thinking_;
  Header header_;
  std::string name_;  ///< the header so far
  bool is_thinking_ = false;
  bool is_in_call_ = false;
  bool has_channels_;
};

}  // namespace infer
