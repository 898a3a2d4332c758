#include "chat/turns.h"

#include <algorithm>
#include <map>

namespace infer::chat {
namespace {

std::string_view answered_call(const ChatMessage& message) {
  const auto* result = message.parts.empty() ? nullptr : std::get_if<ToolResult>(message.parts.data());
  return result == nullptr ? std::string_view() : result->call_id;
}

}  // namespace

std::string& last_text(ChatMessage& message) {
  for (size_t i = message.parts.size(); i-- > 0;) {
    if (auto* text = std::get_if<Text>(&message.parts[i])) return text->text;
    if (auto* result = std::get_if<ToolResult>(&message.parts[i])) return result->text;
  }
  return std::get<Text>(message.parts.emplace_back(Text{})).text;
}

void append_message(ChatMessage& message, const ChatMessage& other) {
  const std::string more = other.text();
  std::string& own = last_text(message);
  own.append(own.empty() || more.empty() ? "" : "\n\n").append(more);
  for (const MessagePart& part : other.parts) {
    if (std::holds_alternative<Thinking>(part) || std::holds_alternative<ToolCall>(part)) message.parts.push_back(part);
  }
}

Messages with_one_system(Messages messages, bool keeps_first) {
  Messages merged;
  bool is_moved = false;  // whether the last has a system's text as the user's
  for (ChatMessage& message : messages) {
    const bool is_system = message.role == Role::system;
    const bool is_leading = merged.empty() || merged.back().role == Role::system;
    if (is_system && !(is_leading && keeps_first)) message.role = Role::user;
    if (!merged.empty() && merged.back().role == message.role && (is_system || is_moved)) {
      append_message(merged.back(), message);
    } else {
      merged.push_back(std::move(message));
    }
    is_moved = is_system && merged.back().role == Role::user;
  }
  return merged;
}

Messages with_single_calls(Messages messages) {
  Messages single;
  for (auto next = messages.begin(); next != messages.end();) {
    ChatMessage& message = *next++;
    const std::vector<ToolCall> calls = message.calls();
    if (calls.size() < 2) {
      single.push_back(std::move(message));
      continue;
    }
    std::multimap<std::string, ChatMessage*, std::less<>> results;
    const auto first_result = next;
    for (; next != messages.end() && next->role == Role::tool; ++next) results.emplace(answered_call(*next), &*next);
    std::vector<bool> is_placed(next - first_result);
    std::erase_if(message.parts, [](const MessagePart& part) { return std::holds_alternative<ToolCall>(part); });
    for (const ToolCall& call : calls) {
      single.push_back(std::exchange(message, {Role::assistant}));
      single.back().parts.emplace_back(call);
      const auto result = results.lower_bound(call.id);
      if (result == results.end() || result->first != call.id) continue;
      is_placed[result->second - &*first_result] = true;
      single.push_back(std::move(*result->second));
      results.erase(result);
    }
    for (auto result = first_result; result != next; ++result) {
      if (!is_placed[result - first_result]) single.push_back(std::move(*result));
    }
  }
  return single;
}

Messages with_every_result(Messages messages) {
  Messages whole;
  for (ChatMessage& message : messages) {
    if (message.role == Role::user && !whole.empty()) {
      for (const ToolCall& call : whole.back().calls())
        whole.push_back({Role::tool, {ToolResult{call.id, "No result."}}});
    }
    whole.push_back(std::move(message));
  }
  return whole;
}

Messages alternating(Messages messages) {
  Messages merged;
  for (ChatMessage& message : messages) {
    const Role last = merged.empty() ? Role::system : merged.back().role;
    if (message.role == Role::assistant && last == Role::system) merged.push_back({Role::user});
    const bool joins = message.role == Role::user ? last == Role::user || last == Role::tool
                                                  : message.role == Role::assistant && last == Role::assistant;
    joins ? append_message(merged.back(), message) : merged.push_back(std::move(message));
  }
  return merged;
}

}  // namespace infer::chat
