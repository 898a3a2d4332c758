// Inkling 2 writes a message for its thinking, for its text and for each call. A token in each says which it is.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void inkling(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.has("<|content_invoke_tool_json|>")) return;
  // Its template ends a prompt with the last message, so the model names its own role even in its first.
  const std::string role = "<|message_model|>";
  const std::string end = "<|end_message|>";
  const std::string head = role + R"({name}<|content_invoke_tool_json|>{"name":"{name}","args":)";
  dialect = {.thinking = {{role + "<|content_thinking|>", end}},
             .text_open = {role + "<|content_text|>", role + "{any}<|content_text|>"},
             .text_close = {end},
             .needs_text_open = true,
             .repeats_sections = true,
             .calls = Dialect::Calls{.leading = {head}, .next = {"}" + end + head}, .last = {"}" + end}}};
}

}  // namespace infer::chat::dialects
