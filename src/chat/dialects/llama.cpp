// A call of Llama 3 is a whole message in JSON. The model has more ways to begin it than its template shows.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void llama(const Evidence& evidence, Dialect& dialect) {
  if (!dialect.calls || dialect.calls->leading.empty() || !evidence.mentions("ipython")) return;
  const std::string rest = R"("name": "{name}", "parameters": )";
  for (const char* start : {R"({"type": "function", )", "<|python_tag|>{", R"(<|python_tag|>{"type": "function", )"})
    dialect.calls->leading.push_back(start + rest);
}

}  // namespace infer::chat::dialects
