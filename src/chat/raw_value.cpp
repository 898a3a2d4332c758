#include "chat/raw_value.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "chat/literal_reader.h"
#include "sample/schema/schemas.h"

namespace infer::chat {

bool RawValue::may_be_literal() const {
  constexpr size_t kLongestScalar = 64;
  if ((types_ & grammar::kString) == 0) return true;
  const auto allows = [&](uint8_t type) { return (types_ & type) != 0; };
  if (held_.starts_with('[')) return allows(grammar::kArray);
  if (held_.starts_with('{')) return allows(grammar::kObject);
  const auto starts = [&](std::string_view word) { return word.starts_with(held_); };
  return (allows(grammar::kNull) && (starts("null") || starts("None"))) ||
         (allows(grammar::kBoolean) && (starts("true") || starts("True") || starts("false") || starts("False"))) ||
         (allows(grammar::kNumber) && held_.size() < kLongestScalar &&
          held_.find_first_not_of("-+.eE0123456789") == kNowhere);
}

void RawValue::start_string(std::string& json) {
  is_string_ = true;
  append_escaped(json += '"', std::exchange(held_, {}));
}

void RawValue::take(std::string_view text, std::string& json) {
  if (is_string_) return append_escaped(json, text);
  held_ += text;
  if (!may_be_literal()) start_string(json);
}

void RawValue::finish(std::string& json) {
  if (!is_string_) {
    LiteralReader reader;
    std::string literal;
    const auto is_taken = [&](char byte) { return !reader.is_complete() && reader.take(byte, literal); };
    if (std::ranges::all_of(trimmed(held_), is_taken)) {
      reader.finish(literal);
      try {
        const uint8_t type = grammar::type_of(parse_json(literal, "a value"));
        if ((types_ & grammar::kString) == 0 || (type & types_ & ~grammar::kString) != 0) return void(json += literal);
      } catch (const Error&) {  // so it is a string
      }
    }
    start_string(json);
  }
  json += '"';
}

}  // namespace infer::chat
