// Kimi K2 names a function only within the call's id, which some of its templates copy from the request.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void kimi(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.has("<|tool_call_argument_begin|>")) return;
  const std::string id = "functions.{name}:{index}";
  const std::string head = "<|tool_call_begin|>" + id + "<|tool_call_argument_begin|>";
  dialect.calls = {.first = {"<|tool_calls_section_begin|>" + head},
                   .next = {"<|tool_call_end|>" + head},
                   .last = {"<|tool_call_end|><|tool_calls_section_end|>"},
                   .id = id};
}

}  // namespace infer::chat::dialects
