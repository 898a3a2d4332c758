#include "engine/chat.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "engine/loading.h"
#include "text/tokenizer/keys.h"

namespace infer {
namespace {

bool has_text(const Json& object, const char* key) { return object.contains(key) && object[key].is_string(); }

std::string text_of(const Json& content, size_t number) {
  if (content.is_string()) return content;
  if (!content.is_array()) throw Error("the content of message {} is not text", number);
  std::string text;
  for (const Json& part : content) {
    if (!has_text(part, "text")) throw Error("message {} has a part that is not text", number);
    text += (&part == &content[0] ? "" : "\n") + part["text"].get<std::string>();
  }
  return text;
}

Json starting_variables(const Metadata& metadata, const std::string& given) {
  Json variables = given.empty() ? Json::object() : parse_json(given, "the template variables");
  if (!variables.is_object()) throw UsageError("the template variables should be a JSON object");
  variables.emplace("add_generation_prompt", true);
  add_special_tokens(metadata, variables);
  return variables;
}

/// As in Ollama, the preset's messages follow the system message, and its system message is only a default.
void apply(const hub::Preset& preset, Json& messages) {
  const auto opens_with_system = [&] { return !messages.empty() && messages[0]["role"] == "system"; };
  if (!preset.system.empty() && !opens_with_system()) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", preset.system}});
  }
  if (preset.messages.empty()) return;
  const Json examples = checked_messages(parse_json(preset.messages, "the model's messages"));
  messages.insert(messages.begin() + (opens_with_system() ? 1 : 0), examples.begin(), examples.end());
}

}  // namespace

std::string chat_template_of(const Metadata& metadata, const Json& variables) {
  const bool with_tools = variables.contains("tools") && !variables["tools"].is_null();
  std::optional<std::string> source = with_tools ? metadata.text("tokenizer.chat_template.tool_use") : std::nullopt;
  if (!source) source = metadata.text(tokenizing::key::kChatTemplate);
  if (!source) throw Error("the model has no chat template; give one with --chat-template-file");
  return *source;
}

void add_special_tokens(const Metadata& metadata, Json& variables) {
  using namespace tokenizing::key;
  const std::span<const std::string> spellings = metadata.texts(kTokens);
  for (const auto& [variable, key] :
       {std::pair{"bos_token", kBos}, {"eos_token", kEos}, {"unk_token", kUnknown}, {"pad_token", kPadding}}) {
    const int64_t token = metadata.integer(key).value_or(-1);
    if (token >= 0 && token < std::ssize(spellings)) variables.emplace(variable, spellings[token]);
  }
}

Json checked_messages(const Json& messages) {
  if (!messages.is_array()) throw Error("the messages are not a list");
  Json checked = Json::array();
  for (const Json& message : messages) {
    const size_t number = checked.size() + 1;
    if (!has_text(message, "role")) throw Error("message {} has no role", number);
    const std::string role = message["role"] == "developer" ? "system" : message["role"];
    // Templates put a role inside control tokens, so it must not be just any text.
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
      throw Error("message {} has the role {}; choose system, user, assistant or tool", number, quote(role));
    }
    Json& copy = checked.emplace_back(Json::object());
    auto& members = copy.get_ref<Json::object_t&>();  // which can grow without a search
    for (const auto& [key, value] : message.items()) {
      if (!value.is_null()) members.emplace_back(key, key == "content" ? Json(text_of(value, number)) : value);
    }
    copy["role"] = role;
    if (!copy.contains("content") && role != "assistant") throw Error("message {} has no content", number);
    copy.emplace("content", "");
  }
  return checked;
}

ChatRenderer::ChatRenderer(const Model& model, const ChatOptions& options)
    : model_(internals(model)),
      variables_(std::make_shared<Json>(starting_variables(model_->checkpoint.metadata, options.variables))),
      is_given_(!options.chat_template.empty()),
      source_(is_given_ ? options.chat_template : chat_template_of(model_->checkpoint.metadata, *variables_)),
      template_(source_) {}

std::string ChatRenderer::source_for(const Json& variables) const {
  return is_given_ || !variables.contains("tools") ? source_ : chat_template_of(model_->checkpoint.metadata, variables);
}

std::vector<Token> ChatRenderer::prompt(Json variables) const {
  for (const auto& [name, value] : variables_->items()) variables.emplace(name, Json(value));
  apply(model_->preset, variables["messages"]);
  const std::string source = source_for(variables);
  const MarkedText prompt = (source == source_ ? template_ : ChatTemplate(source)).render(variables, now_);
  const Tokenizer& tokenizer = model_->tokenizer;
  std::vector<Token> tokens = tokenizer.encode(prompt.text, {.add_special = false, .literal = prompt.literal});
  if (tokenizer.adds_bos() && (tokens.empty() || tokens.front() != tokenizer.bos())) {
    tokens.insert(tokens.begin(), *tokenizer.bos());
  }
  return tokens;
}

}  // namespace infer
