#include "api/anthropic/blocks.h"

#include <nlohmann/json.hpp>

#include <map>

#include "api/fields.h"
#include "api/images.h"
#include "api/shared_keys.h"
#include "base/error.h"

namespace infer::api::anthropic {
namespace {

/// Claude Code opens its system prompt with such a block. It differs from run to run, and is not meant for the model.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

class BlockReader {
 public:
  explicit BlockReader(const Json& tools) {
    // Without the search that runs on Anthropic's servers, nothing would ever load the deferred tools.
    const auto is_search = [](const Json& tool) { return text_in(tool, "type").starts_with("tool_search_tool"); };
    const bool lists_all = std::any_of(tools.begin(), tools.end(), is_search);
    for (const Json& tool : tools) offer(tool, lists_all || flag_in(tool, "defer_loading") != true);
  }

  void read_message(std::string_view role, const Json& content) {
    if (role != "system" && role != "user" && role != "assistant")
      throw UsageError("a message has the role {}; choose user, assistant or system", quote(role));
    ChatMessage message = {role == "system" ? Role::system : role == "user" ? Role::user : Role::assistant};
    if (content.is_string()) {
      message.parts.emplace_back(Text{content});
    } else if (content.is_array()) {
      for (const Json& block : content) read_block(block, message);
    } else if (message.role != Role::system || !content.is_null()) {
      throw UsageError("a message's content must be a text or a list of blocks");
    }
    if (message.role == Role::system && message.text().empty()) return;
    if (message.role == Role::user && message.parts.empty()) return;  // its results are messages of their own here
    // Claude Code puts pages of notes after the user's words. A model that was not trained on that answers the notes.
    if (message.role == Role::system && !messages_.empty() && messages_.back().role == Role::user) {
      notes_[messages_.size() - 1] += str("<system-reminder>\n{}\n</system-reminder>\n", message.text());
      return;
    }
    messages_.push_back(std::move(message));
  }

  Conversation finish() {
    for (const auto& [place, notes] : notes_) {
      std::vector<MessagePart>& parts = messages_[place].parts;
      if (!std::holds_alternative<Text>(parts[0])) parts.insert(parts.begin(), Text{});
      std::get<Text>(parts[0]).text.insert(0, notes);
    }
    Conversation conversation = {std::move(messages_)};
    for (Offer& offer : offers_) {
      if (offer.is_callable) conversation.tools.push_back(std::move(offer.tool));
    }
    return conversation;
  }

 private:
  struct Offer {
    Tool tool;
    bool is_callable;
    bool is_described;
  };

  /// A tool with a type of its own runs on Anthropic's servers, or has a schema that only Claude knows.
  void offer(const Json& tool, bool is_listed) {
    if (const std::string type = text_in(tool, "type"); !type.empty() && type != "custom") return;
    Offer& added = offers_.emplace_back(Offer{read_function(tool, "input_schema"), is_listed, is_listed});
    added.tool.is_listed = is_listed;
    if (places_.contains(added.tool.name)) offers_[places_[added.tool.name]].is_callable = false;
    places_[added.tool.name] = offers_.size() - 1;
  }

  std::string load(const std::string& name) {
    if (!places_.contains(name)) return str("The function {} is not available.", name);
    Offer& loaded = offers_[places_[name]];
    loaded.is_callable = true;
    if (std::exchange(loaded.is_described, true)) return str("You can call the function {}.", name);
    return str("You can now call the function {}. {}\nThe JSON Schema of its arguments: {}", name,
               loaded.tool.description, loaded.tool.parameters);
  }

  std::string change_tools(const Json& tool, bool adds) {
    const Json& definition = object_in(tool, "definition");
    if (adds && !definition.is_null()) offer(definition, false);
    const std::string name = text_in(definition.is_null() ? tool : definition, "name");
    if (adds) return load(name);
    if (places_.contains(name)) offers_[places_[name]].is_callable = false;
    return str("You can no longer call the function {}.", name);
  }

  /// Nothing for a block that is not text.
  std::optional<std::string> as_text(const Json& block) {
    const std::string type = text_in(block, "type");
    const Json& source = member(block, "source");
    const auto titled = [&](const std::string& text) {
      return text_in(block, "title").empty() ? text : str("{}\n{}", text_in(block, "title"), text);
    };
    if (type == "text") return text_in(block, "text");
    if (type == "tool_reference") return load(text_in(block, "tool_name"));
    if (type == "tool_addition" || type == "tool_removal")
      return change_tools(object_in(block, "tool"), type == "tool_addition");
    if (type == "search_result") return titled(result_text(member(block, "content")));
    if (type == "document" && member(source, "type") == "text") return titled(text_in(source, "data"));
    if (type == "document" && member(source, "type") == "content")
      return titled(result_text(member(source, "content")));
    return std::nullopt;
  }

  static bool is_inline_image(const Json& block) {
    return member(block, "type") == "image" && member(member(block, "source"), "type") == "base64";
  }

  std::vector<MessagePart> result_parts(const Json& content) {
    if (content.is_string()) return {Text{content}};
    if (!content.is_null() && !content.is_array()) throw UsageError("a result must be a text or a list of blocks");
    std::vector<MessagePart> parts;
    parts.reserve(content.size());
    for (const Json& block : content) {
      parts.push_back(is_inline_image(block) ? MessagePart(image_of_base64(text_in(block["source"], "data")))
                                             : Text{as_text(block).value_or(unseen_part(text_in(block, "type")))});
    }
    return parts;
  }

  std::string result_text(const Json& content) {
    std::vector<MessagePart> parts = result_parts(content);
    std::ranges::replace_if(
        parts, [](const MessagePart& part) { return std::holds_alternative<Image>(part); }, Text{unseen_part("image")});
    return ChatMessage{.parts = std::move(parts)}.text();
  }

  void read_block(const Json& block, ChatMessage& message) {
    const std::string type = text_in(block, "type");
    const bool is_assistants = message.role == Role::assistant;
    if (std::optional<std::string> text = as_text(block)) {
      if (message.role != Role::system || !text->starts_with(kBillingHeader))
        message.parts.emplace_back(Text{std::move(*text)});
    } else if (type == "tool_result" && message.role == Role::user) {
      ChatMessage& result =
          messages_.emplace_back(result_message(text_in(block, "tool_use_id"), result_parts(member(block, "content"))));
      if (flag_in(block, "is_error") == true) std::get<ToolResult>(result.parts[0]).text.insert(0, "Error: ");
    } else if (type == "image" && message.role == Role::user) {
      const Json& source = object_in(block, "source");
      message.parts.emplace_back(is_inline_image(block) ? image_of_base64(text_in(source, "data"))
                                                        : image_of_url(text_in(source, "url")));
    } else if (type == "tool_use" && is_assistants) {
      const Json& input = object_in(block, "input");
      message.parts.emplace_back(ToolCall{text_in(block, "id"), name_in(block, "name", "a tool_use block"),
                                          input.is_null() ? "" : dump_json(input)});
    } else if (type == "thinking" && is_assistants) {
      if (std::string thought = text_in(block, "thinking"); !thought.empty())
        message.parts.emplace_back(Thinking{std::move(thought)});
    } else if (!is_assistants) {  // the assistant's others are Anthropic's own: hidden thinking, and hosted tools
      throw UsageError("a block of the type {} is not supported here; send text or images", quote(type));
    }
  }

  std::vector<ChatMessage> messages_;
  std::map<size_t, std::string> notes_;  ///< by the message that they go before
  std::vector<Offer> offers_;
  std::map<std::string, size_t> places_;  ///< by name
};

}  // namespace

Conversation read_conversation(const Json& body) {
  const Json& messages = list_in(body, "messages");
  if (messages.empty()) throw UsageError("the list of messages is empty");
  size_t last_from_user = 0;
  for (size_t i = 0; i < messages.size(); ++i)
    last_from_user = member(messages[i], "role") == "user" ? i : last_from_user;

  BlockReader reader(list_in(body, "tools"));
  reader.read_message("system", member(body, "system"));
  for (size_t i = 0; i < messages.size(); ++i) {
    const bool is_cleared = member(messages[i], "clear_at") == "next_user_message" && i < last_from_user;
    if (!is_cleared) reader.read_message(text_in(messages[i], "role"), member(messages[i], "content"));
  }
  return reader.finish();
}

}  // namespace infer::api::anthropic
