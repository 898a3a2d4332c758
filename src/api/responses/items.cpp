#include "api/responses/items.h"

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/images.h"
#include "api/request_size.h"
#include "api/responses/store.h"
#include "api/shared_keys.h"

namespace infer::api::responses {
namespace {

std::vector<MessagePart> content_parts(const Json& content, bool is_result = false) {
  if (content.is_string()) return {Text{content}};
  if (!content.is_null() && !content.is_array())
    throw UsageError("an item's content must be a text or a list of parts");
  std::vector<MessagePart> parts;
  for (const Json& part : content) {
    const std::string type = text_in(part, "type");
    if (part.contains("text") || type == "refusal") {
      parts.emplace_back(Text{text_in(part, type == "refusal" ? "refusal" : "text")});
    } else if (type == "input_image" && (!is_result || is_data_url(text_in(part, "image_url")))) {
      parts.emplace_back(image_of_url(text_in(part, "image_url")));
    } else if (is_result) {
      parts.emplace_back(Text{unseen_part(type)});
    } else {
      throw UsageError("a part of the type {} is not supported; send text or images", quote(type));
    }
  }
  return parts;
}

std::string content_text(const Json& content) {
  const ChatMessage message = {.parts = content_parts(content)};
  if (image_bytes({message}) > 0) throw UsageError("only a user's message and a tool's result may have images");
  return message.text();
}

void append_to_assistant(MessagePart part, std::vector<ChatMessage>& messages) {
  if (messages.empty() || messages.back().role != Role::assistant) messages.push_back({Role::assistant});
  messages.back().parts.push_back(std::move(part));
}

void append_message(const Json& item, std::vector<ChatMessage>& messages) {
  const std::string role = text_in(item, "role");
  if (role == "user") return messages.push_back({Role::user, content_parts(member(item, "content"))});
  Text text = {content_text(member(item, "content"))};
  if (role == "assistant") return append_to_assistant(std::move(text), messages);
  if (role != "system" && role != "developer")
    throw UsageError("a message has the role {}; choose user, assistant, system or developer", quote(role));
  messages.push_back({Role::system, {std::move(text)}});
}

}  // namespace

void append_item(const Json& item, std::vector<ChatMessage>& messages) {
  const std::string type = text_in(item, "type");
  if (type.empty() || type == "message") {
    append_message(item, messages);
  } else if (type == "reasoning") {
    std::string thought = content_text(member(item, member(item, "content").empty() ? "summary" : "content"));
    if (!thought.empty()) append_to_assistant(Thinking{std::move(thought)}, messages);
  } else if (type == "function_call" || type == "custom_tool_call") {
    const std::string arguments =
        type == "function_call" ? text_in(item, "arguments") : dump_json({{"input", text_in(item, "input")}});
    append_to_assistant(ToolCall{text_in(item, "call_id"), flat_name(item), arguments}, messages);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back(result_message(text_in(item, "call_id"), content_parts(member(item, "output"), true)));
  } else if (!type.ends_with("_call") && !type.starts_with("mcp_")) {  // those are what hosted tools did elsewhere
    throw UsageError("an item of the type {} is not supported", quote(type));
  }
}

std::vector<ChatMessage> read_input(const Json& body, const RequestContext& context, ToolList& tools,
                                    std::unique_lock<std::mutex>& turn) {
  size_t referred_bytes = 0;
  const auto refer_to = [&](size_t bytes) {
    constexpr size_t kFreeOfTurns = 256 << 10;
    if ((referred_bytes += bytes) > ResponseStore::kLongestConversation)
      throw TooLarge("what the input refers to has more than {} bytes", ResponseStore::kLongestConversation);
    if (referred_bytes > kFreeOfTurns && !turn) turn = std::unique_lock(context.store->turn);
  };
  std::vector<ChatMessage> messages;
  if (const std::string id = text_in(body, "previous_response_id"); !id.empty()) {
    const auto previous = context.store->find(context.owner, id, "previous_response_not_found");
    refer_to(bytes_of(previous->conversation));
    if (image_bytes(previous->conversation) > 0 && !turn) turn = std::unique_lock(context.store->turn);
    messages = previous->conversation;
  }
  if (const Json& input = member(body, "input"); input.is_string()) {
    messages.push_back({Role::user, {Text{input}}});
    return messages;
  }
  for (const Json& item : list_in(body, "input")) {
    const std::string type = text_in(item, "type");
    if (type == "additional_tools" || type == "tool_search_output") {
      tools.add(list_in(item, "tools"));
    } else if (type == "item_reference" || (type.empty() && item.contains("id") && !item.contains("role"))) {
      const std::string stored = context.store->find_item(context.owner, text_in(item, "id"));
      refer_to(stored.size());
      append_item(parse_json(stored, "a stored item"), messages);
    } else {
      append_item(item, messages);
    }
  }
  return messages;
}

}  // namespace infer::api::responses
