#include "text/channels.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/format.h"
#include "text/tool_calls.h"

namespace infer {

std::string ChannelReader::enter(bool thinking) {
  header_ = Header::none;
  name_.clear();
  if (std::exchange(is_thinking_, thinking) == thinking) return "";
  return thinking ? str("{}\n", kThinkingOpening) : str("\n{}{}", kThinkingClosing, kAfterThinking);
}

std::string ChannelReader::enter_message() {
  constexpr std::string_view kRecipient = "to=functions.";
  const size_t found = name_.find(kRecipient);
  if (found == std::string::npos) return enter(name_.find("analysis") != std::string::npos);
  const size_t start = found + kRecipient.size();
  const Json function = name_.substr(start, name_.find(' ', start) - start);
  is_in_call_ = true;
  return enter(false) + str(R"({}{{"name": {}, "arguments": )", kCallOpening, dump_json(function));
}

std::string ChannelReader::finish() { return std::exchange(is_in_call_, false) ? str("}}{}", kCallClosing) : ""; }

std::string ChannelReader::push(std::string_view piece, std::string text) {
  constexpr size_t kLongestHeader = 200;
  if (!is_message_) return opens_in_thinking_ && text.empty() && piece == kThinkingClosing ? std::string(piece) : text;
  if (piece == "<|channel|>" || piece == "<|channel>" || (has_channels_ && piece == "<|start|>")) {
    header_ = piece == "<|channel>" ? Header::until_newline : Header::until_message;
    has_channels_ = true;
    if (!name_.empty()) name_ += ' ';
    return finish();
  }
  // In some vocabularies these are control tokens.
  if (text.empty() &&
      (piece == kCallOpening || piece == kCallClosing || piece == kThinkingOpening || piece == kThinkingClosing))
    return std::string(piece);
  if (piece == "[THINK]") return enter(true);
  if (piece == "<channel|>" || piece == "[/THINK]") return enter(false);
  if (header_ == Header::none) return text;
  if (piece == "<|message|>") return enter_message();
  name_ += piece == "<|constrain|>" ? " " : text;
  if (const size_t end = name_.find('\n'); header_ == Header::until_newline && end != std::string::npos) {
    const std::string rest = name_.substr(end + 1);
    return enter(name_.starts_with("thought")) + rest;
  }
  if (name_.size() <= kLongestHeader) return {};
  header_ = Header::none;  // it was no header, and must not be lost
  return std::exchange(name_, {});
}

}  // namespace infer
