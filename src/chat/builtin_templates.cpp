#include "chat/builtin_templates.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace infer {
namespace {

struct TemplateFile {
  std::string_view path;
  std::string_view text;
};

constexpr auto kTemplateFiles = std::to_array<TemplateFile>({
#include "templates.inc"
});

constexpr std::string_view kChatMlEnd = "<|im_end|>";
constexpr std::string_view kDeepSeekEnd = "<｜end▁of▁sentence｜>";
constexpr std::string_view kGraniteEnd = "<|end_of_text|>";

constexpr auto kBuiltinTemplates = std::to_array<BuiltinTemplate>({
    {"alpaca", {"### Instruction:"}},
    {"chatml", {kChatMlEnd}},
    {"deepseek", {"<|EOT|>"}},
    {"deepseek-r1", {kDeepSeekEnd}},
    {"deepseek2", {kDeepSeekEnd}},
    {"deepseek3", {kDeepSeekEnd}},
    {"deepseek3.1", {kDeepSeekEnd}},
    {"gemma", {"<end_of_turn>"}},
    {"gemma4", {"<turn|>", "<|tool_response>"}},
    {"gemma4-small", {"<turn|>", "<|tool_response>"}},
    {"glm-4.7", {"<|user|>", "<|observation|>"}},
    {"gpt-oss", {"<|return|>", "<|call|>"}},
    {"granite", {kGraniteEnd}},
    {"granite-4.0", {kGraniteEnd}},
    {"granite-4.1", {kGraniteEnd}},
    {"kimi-k2", {kChatMlEnd}},
    {"kimi-k2-thinking", {kChatMlEnd}},
    {"lfm2", {kChatMlEnd}},
    {"lfm2.5", {kChatMlEnd}},
    {"llama2", {}},
    {"llama3", {"<|eot_id|>"}},
    {"llama3.1", {"<|eot_id|>", "<|eom_id|>"}},
    {"llama3.2", {"<|eot_id|>", "<|eom_id|>"}},
    {"ministral-reasoning", {}},
    {"mistral-v1", {}},
    {"mistral-v3", {}},
    {"mistral-v3-tekken", {}},
    {"mistral-v7", {}},
    {"mistral-v7-tekken", {}},
    {"mistral-v11", {}},
    {"mistral-v13", {}},
    {"openchat", {"<|end_of_turn|>"}},
    {"phi3", {"<|end|>"}},
    {"phi4", {kChatMlEnd}},
    {"phi4-mini", {"<|end|>"}},
    {"qwen2.5", {kChatMlEnd}},
    {"qwen3", {kChatMlEnd}},
    {"qwen3-coder", {kChatMlEnd}},
    {"qwen3-instruct", {kChatMlEnd}},
    {"qwen3-thinking", {kChatMlEnd}},
    {"qwen3.5", {kChatMlEnd}},
    {"qwen3.5-small", {kChatMlEnd}},
    {"qwen3.8", {kChatMlEnd}},
    {"qwq", {kChatMlEnd}},
    {"smollm2", {kChatMlEnd}},
    {"smollm3", {kChatMlEnd}},
    {"vicuna", {}},
    {"zephyr", {}},
});

/// The interpreter has no `include`, since a model's own template must not read files.
std::string with_parts(std::string_view name) {
  constexpr std::string_view kOpening = "{%- include '";
  constexpr std::string_view kClosing = "' %}";
  const auto file = std::ranges::find(kTemplateFiles, str("{}.jinja", name), &TemplateFile::path);
  if (file == kTemplateFiles.end()) throw Error("the template {} is missing from this program", quote(name));
  std::string source;
  for (const std::string_view line : split(trimmed(file->text), '\n')) {
    if (!source.empty()) source += '\n';
    if (line.starts_with(kOpening)) {
      source += with_parts(line.substr(kOpening.size(), line.size() - kOpening.size() - kClosing.size()));
    } else {
      source += line;
    }
  }
  return source;
}

}  // namespace

std::string BuiltinTemplate::source() const { return with_parts(name); }

const BuiltinTemplate* find_builtin_template(std::string_view name) {
  if (name == "llama2-sys" || name == "llama2-sys-bos" || name == "llama2-sys-strip") name = "llama2";
  const auto found = std::ranges::find(kBuiltinTemplates, name, &BuiltinTemplate::name);
  return found == kBuiltinTemplates.end() ? nullptr : &*found;
}

std::vector<std::string_view> builtin_template_names() {
  std::vector<std::string_view> names(kBuiltinTemplates.size());
  std::ranges::transform(kBuiltinTemplates, names.begin(), &BuiltinTemplate::name);
  return names;
}

std::string checked_template(const std::string& name_or_source) {
  const auto has = [&](std::string_view text) { return name_or_source.find(text) != std::string::npos; };
  if (has("{{") || has("{%") || find_builtin_template(name_or_source) != nullptr) return name_or_source;
  throw UsageError("there is no built-in chat template {}; give a file with --chat-template-file, or choose from {}",
                   quote(name_or_source), join(builtin_template_names(), ", "));
}

}  // namespace infer
