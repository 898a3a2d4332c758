#include "tools/batch/record_texts.h"

#include "base/error.h"

namespace infer::cli {

std::string text_of(const Record& record, const PromptMaker& prompts, int64_t clock) {
  if (!record.error.empty()) throw Error("{}", record.error);
  if (prompts.fields().has_template) return prompts.render(record.exact_fields(), clock);
  for (const char* name : {"prompt", "text", "input"}) {
    const Json& text = field(record.fields, name);
    if (text.is_string()) return text;
    if (!text.is_null()) throw Error("{} must be a text", name);
  }
  throw Error("the record has no prompt, text or input; --prompt-template can use other fields");
}

Records records_of(std::vector<std::string> texts, const PromptFields& fields) {
  if (fields.needed().size() != 1)
    throw UsageError("a text that is given as a flag fills one field, and the prompt template has more");
  return [texts = std::move(texts), name = fields.needed()[0], next = size_t{0}]() mutable -> std::optional<Record> {
    if (next == texts.size()) return std::nullopt;
    ++next;
    return Record{next, {{name, texts[next - 1]}}};
  };
}

}  // namespace infer::cli
