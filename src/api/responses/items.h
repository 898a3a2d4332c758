// From the items of a response's input or output to messages.
#pragma once

#include "api/codec.h"
#include "api/responses/tool_list.h"

namespace infer::api::responses {

/// The conversation of `previous_response_id`, and then `input`. The tools that its items bring are added.
std::vector<ChatMessage> read_input(const Json& body, const RequestContext& context, ToolList& tools);

/// Reasoning, a message, a call or a result. The assistant's items that follow each other make one message.
void append_item(const Json& item, std::vector<ChatMessage>& messages);

}  // namespace infer::api::responses
