#include "jinja/token_reader.h"

#include "base/error.h"
#include "jinja/budget.h"

namespace infer::jinja {

TokenReader::TokenReader(std::span<const Token> tokens, int& line) : tokens_(tokens), line_(line) {
  line_ = peek().line;
}

const Token& TokenReader::next() {
  const Token& token = peek();
  if (tokens_.size() > 1) tokens_ = tokens_.subspan(1);
  line_ = line();
  return token;
}

bool TokenReader::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
}

bool TokenReader::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void TokenReader::expect(std::string_view word) {
  if (!accept(word)) fail(quote(word));
}

const Token& TokenReader::expect(Token::Kind kind, std::string_view description) {
  if (!at(kind)) fail(description);
  return next();
}

void TokenReader::fail(std::string_view expected) const {
  throw Error("expected {}, found {}", expected, at(Token::Kind::end) ? "the end of the template" : quote(peek().text));
}

TokenReader::Level::Level(TokenReader& reader) : depth_(reader.depth_) {
  check_nesting(depth_ + 1);
  ++depth_;
}

void check_nesting(int depth) {
  if (depth > kDeepestSyntax) throw Error("blocks and expressions nest more than {} deep", kDeepestSyntax);
}

}  // namespace infer::jinja
