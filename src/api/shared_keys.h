// The parts of a request that all protocols read in the same way.
#pragma once

#include "api/codec.h"

namespace infer::api {

/// The defaults, with the body's settings, constraint and adapters. It refuses the keys that would change the answer
/// and are not implemented, but for those that the caller has `honoured`.
ChatRequest read_settings(const Json& body, const RequestContext& context,
                          std::initializer_list<std::string_view> honoured = {});

/// Reads `chat_template_kwargs` and the like. `effort` is how hard to think, in the protocol's own key; it may be null.
void read_variables(const Json& body, const Json& effort, ChatRequest& request);

/// After the default system message, unless they start with one of their own.
void set_messages(std::vector<ChatMessage> messages, ChatRequest& request);
/// In place of messages.
void set_prompt(std::vector<Token> prompt, ChatRequest& request);
void set_infill(Infill infill, ChatRequest& request);

/// From the keys `name`, `description` and `strict`, and the schema at `schema_key`.
Tool read_function(const Json& function, std::string_view schema_key);
void add_tool(Tool tool, ChatRequest& request);

/// What stands in a tool's result for a part that is not text. An error would end an agent's whole conversation.
std::string unseen_part(std::string_view type);

}  // namespace infer::api
