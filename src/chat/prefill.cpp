#include "chat/prefill.h"

#include "base/error.h"
#include "base/strings.h"

namespace infer::chat {
namespace {

/// As a schema's grammar has it: one space after each colon and comma, and no other outside of strings.
std::string on_one_line(std::string_view json) {
  std::string line;
  bool is_in_string = false;
  bool is_escaped = false;
  for (const char byte : json) {
    if (!is_in_string && (line.ends_with(':') || line.ends_with(','))) line += ' ';
    if (is_in_string || !is_blank(byte)) line += byte;
    if (byte == '"' && !is_escaped) is_in_string = !is_in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return line;
}

}  // namespace

std::vector<Token> formatted_start(std::string_view text, AnswerFormat::Kind format, const AnswerGrammar& grammar,
                                   const Tokenizer& tokenizer) {
  const bool is_json = format == AnswerFormat::Kind::json_schema;
  const std::string spelled = is_json ? on_one_line(text) : std::string(text);
  std::vector<Token> tokens = tokenizer.encode_continuation(spelled);
  grammar::Matcher matcher = grammar.matcher({Opening::Place::text});
  for (const Token token : tokens) {
    if (matcher.allows(token)) {
      matcher.advance(token);
    } else if (is_json && (spelled.starts_with('{') || spelled.starts_with('['))) {
      throw UsageError("the last message starts JSON that cannot go on to match the schema, with its keys in order");
    } else {
      return {};
    }
  }
  return tokens;
}

}  // namespace infer::chat
