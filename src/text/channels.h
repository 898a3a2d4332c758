// Answers that are divided into channels: gpt-oss's Harmony format, Gemma 4's and Mistral's.
#pragma once

#include <string>
#include <string_view>

namespace infer {

/// Leaves out the channels' headers, and puts thinking between <think> and </think> as other models do.
class ChannelReader {
 public:
  /// A text that is not a chat's message stays as it is.
  explicit ChannelReader(bool is_message) : is_message_(is_message) {}

  /// Takes a token's piece and the text that it was decoded to, and gives what is shown.
  std::string push(std::string_view piece, std::string text);

 private:
  enum class Header { none, until_message, until_newline };

  std::string enter(bool thinking);

  bool is_message_;
  Header header_ = Header::none;
  std::string name_;  ///< the header so far
  bool is_thinking_ = false;
  bool has_channels_ = false;
};

}  // namespace infer
