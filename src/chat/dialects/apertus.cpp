// Apertus deliberates in an inner section, and makes its calls without leaving that.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void apertus(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.has("<|inner_prefix|>")) return;
  dialect.add_thinking({"<|inner_prefix|>", "<|inner_suffix|>"});
  dialect.calls_end_thinking = true;
}

}  // namespace infer::chat::dialects
