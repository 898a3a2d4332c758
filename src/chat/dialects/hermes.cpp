// The tags of Hermes and Qwen, which SmolLM3 and many fine-tunes use without a template that shows them.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void hermes(const Evidence& evidence, Dialect& dialect) {
  dialect.add_thinking({"<think>\n", "\n</think>\n\n", !evidence.has("<think>")});
  if (dialect.calls || !evidence.has("<tool_call>")) return;
  const std::string head =
      "<tool_call>\n"
      R"({"name": "{name}", "arguments": )";
  const std::string tail = "}\n</tool_call>";
  dialect.calls = {.first = {head}, .next = {tail + "\n" + head}, .last = {tail}};
}

}  // namespace infer::chat::dialects
