// The calls of DeepSeek V3 and R1, for templates that leave them out. Later versions' templates show their own.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void deepseek(const Evidence& evidence, Dialect& dialect) {
  if (dialect.calls || !evidence.has("<｜tool▁calls▁begin｜>")) return;
  const std::string head = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n";
  const std::string tail = "\n```<｜tool▁call▁end｜>";
  dialect.calls = {.first = {"<｜tool▁calls▁begin｜>" + head},
                   .next = {tail + "\n" + head},
                   .last = {tail + "<｜tool▁calls▁end｜>"}};
}

}  // namespace infer::chat::dialects
