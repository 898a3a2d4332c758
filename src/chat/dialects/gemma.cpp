// Gemma 4 thinks in a channel. Its template shows that only beside calls, and shows the calls themselves.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void gemma(const Evidence& evidence, Dialect& dialect) {
  if (evidence.has("<|channel>")) dialect.add_thinking({"<|channel>thought\n", "\n<channel|>"});
}

}  // namespace infer::chat::dialects
