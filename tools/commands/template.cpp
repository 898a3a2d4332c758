// infer template: the exact text that a chat template renders.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "library/chat_format.h"
#include "tools/commands/commands.h"
#include "tools/files/text_files.h"
#include "tools/flags/chat_flags.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void template_command(Flags& flags) {
  std::string name;
  std::string name_or_source;
  std::optional<std::string> template_file;
  std::string messages_file;
  std::string encoding;
  bool json = false;
  flags.add("--messages FILE", messages_file,
            "A JSON list of them, or an object with messages, tools, add_generation_prompt, ...; - is stdin");
  add_encoding_flag(flags, encoding);
  add_model_flag(flags, name);
  add_template_flag(flags, name_or_source);
  flags.add("--chat-template-file FILE", template_file, "A Jinja template to use instead of the model's");
  flags.add("--json", json, "Print one JSON object with the text");
  if (!flags.parse("infer template -m smollm2-360m --messages conversation.json")) return;
  if (messages_file.empty()) throw UsageError("give the conversation with --messages FILE");
  const std::string given = given_template(name_or_source, template_file);
  if (name.empty() && given.empty())
    throw UsageError("give a template with -m, --chat-template or --chat-template-file");

  Json variables = parse_json(read_prose(messages_file, encoding), messages_file);
  if (variables.is_array()) variables = {{"messages", variables}, {"add_generation_prompt", true}};
  if (!variables.is_object() || !variables.value("messages", Json()).is_array()) {
    throw Error(R"({} should hold a JSON object such as {{"messages": [...]}})", messages_file);
  }
  const std::string path = name.empty() ? "" : fetch_model(name, {.tokenizer_only = true});
  const std::string text = rendered_prompt(given, name, path, std::move(variables));
  json ? print_json({{"text", text}}) : print(text);
}

}  // namespace infer::cli
