// Reading a message's parts, and building a message from events.
#include "base/overloaded.h"
#include "infer/chat.h"

namespace infer {
namespace {

template <class... Kinds>
std::string joined_parts(const std::vector<MessagePart>& parts) {
  std::string all;
  bool is_first = true;
  const auto add = [&](const auto* part) {
    if (part != nullptr) all.append(std::exchange(is_first, false) ? "" : "\n").append(part->text);
  };
  for (const MessagePart& part : parts) (add(std::get_if<Kinds>(&part)), ...);
  return all;
}

/// An answer has one part of this kind, however its pieces alternate with others.
template <class Kind>
void extend_part(std::vector<MessagePart>& parts, const Kind& piece) {
  for (MessagePart& part : parts) {
    if (auto* earlier = std::get_if<Kind>(&part)) return void(earlier->text += piece.text);
  }
  parts.emplace_back(piece);
}

}  // namespace

std::string ChatMessage::text() const { return joined_parts<Text, ToolResult>(parts); }

std::string ChatMessage::thinking() const { return joined_parts<Thinking>(parts); }

std::vector<ToolCall> ChatMessage::calls() const {
  std::vector<ToolCall> all;
  for (const MessagePart& part : parts) {
    if (const auto* call = std::get_if<ToolCall>(&part)) all.push_back(*call);
  }
  return all;
}

void ChatAnswer::add(const ChatEvent& event) {
  std::vector<MessagePart>& parts = message.parts;
  std::visit(Overloaded{[&](const Thinking& piece) { extend_part(parts, piece); },
                        [&](const Text& piece) { extend_part(parts, piece); },
                        [&](const CallStart& start) {
                          parts.emplace_back(ToolCall{start.id, start.name});
                        },
                        [&](const CallArguments& piece) { std::get<ToolCall>(parts.back()).arguments += piece.text; },
                        [&](const NewToken& token) { tokens.push_back(token); }, [](const PromptToken&) {},
                        [&](const End& last) { end = last; }},
             event.what);
}

}  // namespace infer
