#include "api/openai/messages.h"

#include <nlohmann/json.hpp>

#include "api/images.h"
#include "api/request_size.h"
#include "base/error.h"
#include "base/json_text.h"

namespace infer::api {
namespace {

/// Mistral's clients send thinking as a part, whose value is a text or a list of parts.
std::string text_of(const Json& content, size_t number, std::string* thinking = nullptr) {
  if (content.is_string()) return content;
  if (!content.is_array()) throw Error("the content of message {} is not text", number);
  std::vector<std::string> texts;
  for (const Json& part : content) {
    if (member(part, "text").is_string()) {
      texts.push_back(part["text"]);
    } else if (thinking != nullptr && member(part, "type") == "thinking") {
      *thinking += text_of(member(part, "thinking"), number);
    } else {
      throw Error("message {} has a part that is neither text nor an image from the user or a tool", number);
    }
  }
  return join(texts, "\n");
}

bool is_image_part(const Json& part) { return member(part, "type") == "image_url"; }

/// With images, it stays a list, whose parts all have the usual form.
Json content_of(const Json& content, size_t number, const std::string& role, std::string& thinking) {
  if (!content.is_array() || std::none_of(content.begin(), content.end(), is_image_part) ||
      (role != "user" && role != "tool"))
    return text_of(content, number, role == "assistant" ? &thinking : nullptr);
  Json parts = Json::array();
  for (const Json& part : content) {
    const Json& image = member(part, "image_url");
    const Json& url = image.is_object() ? member(image, "url") : image;
    if (is_image_part(part) && !url.is_string()) throw Error("message {} has an image without a url", number);
    parts.push_back(is_image_part(part) ? image_part(url.get_ref<const std::string&>())
                                        : Json{{"type", "text"}, {"text", text_of(Json::array({part}), number)}});
  }
  return parts;
}

std::vector<MessagePart> parts_of(const Json& content) {
  if (content.is_string()) return {Text{content}};
  std::vector<MessagePart> parts;
  parts.reserve(content.size());
  for (const Json& part : content)
    parts.push_back(is_image_part(part)
                        ? MessagePart(image_of_url(part["image_url"]["url"].get_ref<const std::string&>()))
                        : Text{part["text"]});
  return parts;
}

std::string id_text(const Json& id) {
  return id.is_string() ? id.get<std::string>() : id.is_null() ? "" : dump_json(id);
}

/// transformers also takes a call without the level `function`, and its arguments as an object.
ToolCall read_call(const Json& call, size_t number) {
  const Json& function = call.contains("function") ? call["function"] : call;
  if (!member(function, "name").is_string())
    throw UsageError("message {} has a tool call without a function's name", number);
  const Json& arguments = member(function, "arguments");
  return {id_text(member(call, "id")), function["name"], id_text(arguments)};
}

ChatMessage read_message(const Json& message, size_t number) {
  const Json& role = message["role"];
  ChatMessage read = {role == "system" ? Role::system
                      : role == "user" ? Role::user
                      : role == "tool" ? Role::tool
                                       : Role::assistant};
  std::vector<std::string_view> taken = {"role", "content"};
  if (read.role == Role::tool) {
    read = result_message(id_text(member(message, taken.emplace_back("tool_call_id"))), parts_of(message["content"]));
  } else if (read.role != Role::assistant) {
    read.parts = parts_of(message["content"]);
  } else {
    for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
      if (!member(message, key).is_string()) continue;
      if (read.parts.empty() && message[taken.emplace_back(key)] != Json(""))
        read.parts.emplace_back(Thinking{message[key]});
    }
    read.parts.emplace_back(Text{message["content"]});
    const Json& calls = member(message, taken.emplace_back("tool_calls"));
    if (!calls.empty() && !calls.is_array()) throw UsageError("tool_calls must be a list");
    for (const Json& call : calls) read.parts.emplace_back(read_call(call, number));
  }
  Json::object_t others;
  for (const auto& [key, value] : message.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(taken, key) == 0) others.emplace_back(key, value);
  }
  if (!others.empty()) read.template_keys = dump_json(std::move(others));
  return read;
}

}  // namespace

Json checked_messages(const Json& messages) {
  if (!messages.is_array()) throw Error("the messages are not a list");
  Json checked = Json::array();
  for (const Json& message : messages) {
    const size_t number = checked.size() + 1;
    if (!member(message, "role").is_string()) throw Error("message {} has no role", number);
    const std::string role = message["role"] == "developer" ? "system" : message["role"];
    // Templates put a role inside control tokens, so it must not be just any text.
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
      throw Error("message {} has the role {}; choose system, user, assistant or tool", number, quote(role));
    }
    Json& copy = checked.emplace_back(Json::object());
    auto& members = copy.get_ref<Json::object_t&>();  // which can grow without a search
    std::string thinking;
    for (const auto& [key, value] : message.items()) {
      if (value.is_null()) continue;
      members.emplace_back(key, key == "content" ? content_of(value, number, role, thinking) : value);
    }
    copy["role"] = role;
    if (!thinking.empty()) copy.emplace("reasoning_content", thinking);
    if (!copy.contains("content") && role != "assistant") throw Error("message {} has no content", number);
    copy.emplace("content", "");
  }
  return checked;
}

void refuse_large_arguments(const std::vector<ChatMessage>& messages) {
  size_t items = 0;
  Json all = Json::array();
  for (const ChatMessage& message : messages) {
    for (const ToolCall& call : message.calls()) {
      if ((items += count_json_items(call.arguments)) > kMostRequestItems)
        throw TooLarge("the arguments of the tool calls have more than {} keys and values", kMostRequestItems);
      try {
        all.push_back(parse_json(call.arguments, ""));
      } catch (const Error&) {  // the template gets the text, as a model once wrote it
      }
    }
  }
  refuse_mostly_deep(all);
}

std::vector<ChatMessage> read_messages(const Json& messages) {
  std::vector<ChatMessage> all;
  for (const Json& message : checked_messages(messages)) all.push_back(read_message(message, all.size() + 1));
  refuse_large_arguments(all);
  return all;
}

}  // namespace infer::api
