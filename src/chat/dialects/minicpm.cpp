// MiniCPM 5 puts a string into a CDATA section if it has a line end or markup. Its template shows only a plain one.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void minicpm(const Evidence& evidence, Dialect& dialect) {
  if (!dialect.calls || !dialect.calls->pairs || !evidence.mentions("<![CDATA[")) return;
  dialect.calls->pairs->before_string += "<![CDATA[";
  dialect.calls->pairs->after_string.insert(0, "]]>");
}

}  // namespace infer::chat::dialects
