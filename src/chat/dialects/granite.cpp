// Granite 3 and Phi-4-mini write a JSON list of calls after one token. Granite may put its answer in tags.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void granite(const Evidence& evidence, Dialect& dialect) {
  if (evidence.mentions("<response></response>")) {
    dialect.text_open = {"<response>"};
    dialect.text_close = {"</response>"};
  }
  if (dialect.calls || !evidence.has("<|tool_call|>")) return;
  const std::string head = R"({"name": "{name}", "arguments": )";
  dialect.calls = {.first = {"<|tool_call|>[" + head},
                   .next = {"}, " + head},
                   .last = {evidence.has("<|/tool_call|>") ? "}]<|/tool_call|>" : "}]"}};
}

}  // namespace infer::chat::dialects
