#include "tools/batch/python_literal.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "jinja/lexer.h"

namespace infer::cli {
namespace {

/// Each byte can be a token, which takes about 50.
constexpr size_t kLongestLiteral = 2 << 20;

std::string json_token(const jinja::Token& token, bool is_key) {
  if (token.kind == jinja::Token::Kind::string || (is_key && token.kind == jinja::Token::Kind::integer))
    return dump_json(token.text);
  if (token.text == "-") return token.text;
  for (const auto& [python, json] :
       {std::pair{"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {")", "]"}}) {
    if (token.text == python) return json;
  }
  return token.text + " ";
}

/// Jinja's tokens are Python's. Whatever is no literal stays as it is, and so is no JSON either.
std::string python_as_json(std::string_view text) {
  int line = 1;
  const std::vector<jinja::Token> tokens = jinja::tokenize(str("{{{{ {} }}}}", text), line);
  std::string json;
  for (size_t i = 1; i + 2 < tokens.size(); ++i) {
    const std::string& next = tokens[i + 1].text;
    const bool ends_tuple = tokens[i].kind == jinja::Token::Kind::symbol && tokens[i].text == "," &&
                            tokens[i + 1].kind == jinja::Token::Kind::symbol && next == ")";
    if (!ends_tuple) json += json_token(tokens[i], next == ":");
  }
  return json;
}

}  // namespace

Json parse_json_or_python(std::string_view text, std::string_view source) {
  try {
    return parse_json(text, source);
  } catch (const Error& as_json) {
    const std::string fault = str("{}; from Python, write the cell with json.dumps", as_json.what());
    if (text.size() > kLongestLiteral) throw Error("{}", fault);
    try {
      return parse_json(python_as_json(text), source);
    } catch (const Error&) {
      throw Error("{}", fault);
    }
  }
}

}  // namespace infer::cli
