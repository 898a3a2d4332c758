// LFM2 writes a Python list of calls, which its templates leave out.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void lfm(const Evidence& evidence, Dialect& dialect) {
  if (dialect.calls || !(evidence.has("<|tool_call_start|>") || evidence.mentions("List of tools: "))) return;
  dialect.calls = {.first = {"<|tool_call_start|>[{name}("},
                   .next = {"), {name}("},
                   .last = {")]<|tool_call_end|>"},
                   .pairs = Dialect::Pairs{.before_string = "{key}=", .before_other = "{key}=", .separator = ", "},
                   .notation = Dialect::Notation::python};
}

}  // namespace infer::chat::dialects
