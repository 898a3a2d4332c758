// The parsers' place in the tokens.
#pragma once

#include <algorithm>
#include <span>

#include "jinja/lexer.h"

namespace infer::jinja {

class TokenReader {
 public:
  /// Keeps `line` at the next token.
  TokenReader(std::span<const Token> tokens, int& line);

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(ahead, tokens_.size() - 1)]; }
  const Token& next();
  int line() const { return peek().line; }

  /// `word` is a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void fail(std::string_view expected) const;

  /// One level of the parsers' recursion.
  class Level {
   public:
    explicit Level(TokenReader& reader);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

 private:
  std::span<const Token> tokens_;
  int& line_;
  int depth_ = 0;
};

/// Throws if `depth` is more than kDeepestSyntax.
void check_nesting(int depth);

}  // namespace infer::jinja
