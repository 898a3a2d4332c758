// Apriel thinks in plain sentences, and puts its answer between two phrases in brackets.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void apriel(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.mentions("[BEGIN FINAL RESPONSE]")) return;
  dialect.add_thinking({"Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"});
  dialect.text_open = {"[BEGIN FINAL RESPONSE]\n"};
  dialect.text_close = {"\n[END FINAL RESPONSE]"};
}

}  // namespace infer::chat::dialects
