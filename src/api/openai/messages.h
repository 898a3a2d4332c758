// OpenAI's messages, as requests, saved chats and Ollama's entries hold them.
#pragma once

#include <vector>

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

/// In the form that templates expect: content in parts is joined, null keys are dropped, and the role `developer`
/// becomes `system`. Throws an Error for anything that is not such a list of text messages.
Json checked_messages(const Json& messages);

/// The protocols have a call's arguments as a text, which the template gets parsed.
void refuse_large_arguments(const std::vector<ChatMessage>& messages);

/// Throws the same, and if the calls are malformed or too large.
std::vector<ChatMessage> read_messages(const Json& messages);

}  // namespace infer::api
