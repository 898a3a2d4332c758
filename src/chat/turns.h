// Rearranging a conversation's messages for templates that take only some orders of roles. No text is lost.
#pragma once

#include <vector>

#include "infer/chat.h"

namespace infer::chat {

using Messages = std::vector<ChatMessage>;

/// The part in which the message's text ends. An empty one is added if it has none.
std::string& last_text(ChatMessage& message);

/// Puts the other's parts after the message's own, with a blank line between their texts.
void append_message(ChatMessage& message, const ChatMessage& other);

/// The system messages at the start become one. Each later one joins the user's turn beside it, or becomes such a turn.
/// So does the first, unless `keeps_first`.
Messages with_one_system(Messages messages, bool keeps_first);

/// Each call gets a message of its own, which its result follows.
Messages with_single_calls(Messages messages);

/// Calls that the user has cut off get results that say so.
Messages with_every_result(Messages messages);

/// Neighbours of one role become one message, a user's words after a result join that, and the user speaks first.
Messages alternating(Messages messages);

}  // namespace infer::chat
