#include "tools/flags/chat_flags.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "chat/builtin_templates.h"
#include "chat/chat_template.h"
#include "tools/files/text_files.h"
#include "tools/flags/prompt_flags.h"

namespace infer::cli {
namespace {

Json parse_variables(const std::string& text) {
  try {
    Json variables = parse_json(text, "--chat-template-kwargs");
    if (!variables.is_object()) throw UsageError("--chat-template-kwargs takes a JSON object");
    if (variables.contains("messages")) throw UsageError("--chat-template-kwargs cannot set the messages");
    return variables;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

}  // namespace

void add_template_flag(Flags& flags, std::string& name_or_source) {
  flags.add_reader("--chat-template NAME", "A built-in template, or Jinja source, to use instead of the model's",
                   [&name_or_source](auto, const std::string& text) { name_or_source = checked_template(text); });
  flags.offer(builtin_template_names());
}

std::string given_template(const std::string& name_or_source, const std::optional<std::string>& file) {
  if (!file) return name_or_source;
  if (!name_or_source.empty()) throw UsageError("give --chat-template or --chat-template-file, not both");
  std::string source = read_text_file(*file);
  if (source.empty()) throw Error("the chat template {} is empty", *file);
  return source;
}

ChatFlags::ChatFlags(Flags& flags) {
  flags.group("Chat");
  flags.add("--system,--system-prompt,-sys TEXT", system_, "The system message");
  flags.add("--system-file,--system-prompt-file,-sysf FILE", system_file_, "The same from a file");
  add_template_flag(flags, template_);
  flags.add("--chat-template-file FILE", template_file_, "A Jinja template to use instead of the model's");
  flags.add("--chat-template-kwargs JSON", variables_, "An object of further template variables");
  flags.add_choice("--reasoning on|off|auto", reasoning_, "Sets the template's enable_thinking");
  flags.add_choice("--reasoning-effort default|minimal|low|medium|high|xhigh|max", effort_,
                   "Sets the template's reasoning_effort");
  flags.add("--reasoning-budget N", budget_, "Close the thinking after N tokens; -1 is no limit (-1)");
}

std::optional<std::string> ChatFlags::system(const std::string& encoding) const {
  return system_file_ ? std::string(as_message(read_prose(*system_file_, encoding))) : system_;
}

ChatOptions ChatFlags::options() const {
  if (system_ && system_file_) throw UsageError("give only one of --system and --system-file");
  Json variables = parse_variables(variables_.value_or("{}"));
  if (reasoning_ != "auto") variables[kThinkingSwitch] = reasoning_ == "on";
  if (sets_effort()) variables[kEffortVariable] = effort_;
  return {.chat_template = given_template(template_, template_file_), .variables = dump_json(variables)};
}

}  // namespace infer::cli
