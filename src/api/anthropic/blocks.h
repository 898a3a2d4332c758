// Anthropic's system prompt, messages and tools, which are made of content blocks.
#pragma once

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api::anthropic {

struct Conversation {
  std::vector<ChatMessage> messages;
  std::vector<Tool> tools;  ///< that may be called at its end
};

/// A tool with `defer_loading` is described where a block refers to it, and not in the list of tools. So loading one
/// leaves the start of the prompt, and its place in the cache, as they were.
Conversation read_conversation(const Json& body);

}  // namespace infer::api::anthropic
