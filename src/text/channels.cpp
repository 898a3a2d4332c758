#include "text/channels.h"

#include <utility>

namespace infer {

std::string ChannelReader::enter(bool thinking) {
  header_ = Header::none;
  name_.clear();
  return std::exchange(is_thinking_, thinking) == thinking ? "" : thinking ? "<think>\n" : "\n</think>\n\n";
}

std::string ChannelReader::push(std::string_view piece, std::string text) {
  constexpr size_t kLongestHeader = 200;
  if (!is_message_) return text;
  if (piece == "<|channel|>" || piece == "<|channel>" || (has_channels_ && piece == "<|start|>")) {
    header_ = piece == "<|channel>" ? Header::until_newline : Header::until_message;
    has_channels_ = true;
    return {};
  }
  if (piece == "[THINK]") return enter(true);
  if (piece == "<channel|>" || piece == "[/THINK]") return enter(false);
  if (header_ == Header::none) return text;
  if (piece == "<|message|>") return enter(name_.find("analysis") != std::string::npos);
  name_ += text;
  if (const size_t end = name_.find('\n'); header_ == Header::until_newline && end != std::string::npos) {
    const std::string rest = name_.substr(end + 1);
    return enter(name_.starts_with("thought")) + rest;
  }
  if (name_.size() <= kLongestHeader) return {};
  header_ = Header::none;  // it was no header, and must not be lost
  return std::exchange(name_, {});
}

}  // namespace infer
