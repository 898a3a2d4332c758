// From the items of a response's input or output to messages.
#pragma once

#include "api/codec.h"
#include "api/responses/tool_list.h"

namespace infer::api::responses {

/// The conversation of `previous_response_id`, and then `input`. The tools that its items bring are added.
/// It takes the store's turn if it needs that.
std::vector<ChatMessage> read_input(const Json& body, const RequestContext& context, ToolList& tools,
                                    std::unique_lock<std::mutex>& turn);

/// Reasoning, a message, a call or a result. The assistant's items that follow each other make one message.
void append_item(const Json& item, std::vector<ChatMessage>& messages);

}  // namespace infer::api::responses
