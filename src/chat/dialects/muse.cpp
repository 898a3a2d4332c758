// Muse Glimmer addresses each message: its thinking to itself, its text to the user and a call to the function.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void muse(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.has("<|eom|>") || !evidence.has("<|message|>")) return;
  const std::string next_message = "<|eom|><|start|>assistant";
  const std::string invoke = "\n<atem:invoke name=\"{name}\">";
  const std::string head = " to={name}<|message|><atem:function_calls>" + invoke;
  const std::string tail = "\n</atem:invoke>\n</atem:function_calls>";
  const std::string open = "\n<atem:parameter name=\"{key}\">";
  const std::string close = "</atem:parameter>";
  dialect = {.thinking = {{" to=self<|message|>", next_message}},
             .text_open = {" to=user<|message|>", " to={any}<|message|>"},
             .text_close = {next_message, "<|eom|>"},
             .needs_text_open = true,
             .repeats_sections = true,
             .calls = Dialect::Calls{.leading = {head},
                                     .next = {tail + next_message + head, "\n</atem:invoke>" + invoke},
                                     .last = {tail},
                                     .pairs = Dialect::Pairs{open, close, open, close, "", true},
                                     .notation = Dialect::Notation::python}};
}

}  // namespace infer::chat::dialects
