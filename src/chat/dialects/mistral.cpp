// Magistral and Ministral think between two tokens. Their templates show their calls.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void mistral(const Evidence& evidence, Dialect& dialect) {
  if (evidence.has("[THINK]")) dialect.add_thinking({"[THINK]", "[/THINK]"});
}

}  // namespace infer::chat::dialects
