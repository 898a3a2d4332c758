#include "library/chat_format.h"

#include <nlohmann/json.hpp>

#include "api/openai/messages.h"
#include "base/log.h"
#include "chat/chat_template.h"
#include "library/opening.h"
#include "text/tokenizer/keys.h"

namespace infer {
namespace {

Json special_tokens_of(const Metadata& metadata) {
  using namespace tokenizing::key;
  Json variables = Json::object();
  const std::span<const std::string> spellings = metadata.texts(kTokens);
  for (const auto& [variable, key] :
       {std::pair{"bos_token", kBos}, {"eos_token", kEos}, {"unk_token", kUnknown}, {"pad_token", kPadding}}) {
    const int64_t token = metadata.integer(key).value_or(-1);
    if (token >= 0 && token < std::ssize(spellings)) variables[variable] = spellings[token];
  }
  // SentencePiece puts a space after each control token, so a built-in template must not write a second one.
  if (metadata.text(kModel) == "llama" && !metadata.contains(kPrependScheme))
    variables["tokenizer_adds_space"] = metadata.flag(kAddSpacePrefix).value_or(true);
  return variables;
}

}  // namespace

ChatFormat chat_format_of(const Metadata& metadata, const ModelEntry& entry) {
  const hub::Preset& preset = entry.preset;
  return {.source = metadata.text(tokenizing::key::kChatTemplate),
          .tool_source = metadata.text("tokenizer.chat_template.tool_use"),
          .stand_in = entry.template_choice.stand_in(),
          .why_none = no_template(entry.template_choice).what(),
          .special_tokens = dump_json(special_tokens_of(metadata)),
          .system = preset.system,
          .examples = preset.messages.empty()
                          ? std::vector<ChatMessage>()
                          : api::read_messages(parse_json(preset.messages, "the model's messages"))};
}

std::string rendered_prompt(const std::string& given, const std::string& name, const std::string& path,
                            Json variables) {
  const Metadata metadata = path.empty() ? Metadata() : open_vocabulary(path);
  TemplateChoice choice;
  if (given.empty() && !metadata.contains(tokenizing::key::kChatTemplate)) {
    try {
      choice = choose_template(open_checkpoint(path), hub::preset_of(name));
    } catch (const Error& error) {  // a folder without weights
      log::debug("{}", error.what());
    }
    if (choice.stand_in() != nullptr) announce(choice);
  }
  const ChatFormat format = chat_format_of(metadata, {.template_choice = choice});
  if (format.builtin_for(given) != nullptr) variables["messages"] = api::checked_messages(variables["messages"]);
  const Json special = special_tokens_of(metadata);
  for (const auto& [key, value] : special.items()) variables.emplace(key, Json(value));
  return ChatTemplate(format.source_for(given, !member(variables, "tools").is_null())).render(variables).text;
}

}  // namespace infer
