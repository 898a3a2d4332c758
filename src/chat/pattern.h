// The markers of a dialect, as they are looked for in what a model writes.
// That text is UTF-8, except that each token which is part of a marker stands in it as a code. No text has such a code,
// so a marker that a model spells out of other tokens is never taken for the token.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace infer::chat {

constexpr size_t kTokenCodeBytes = 5;
std::string token_code(Token token);
inline bool starts_with_token(std::string_view text) { return text.starts_with('\xff'); }
/// The text starts with a code.
Token token_at(std::string_view text);

struct Match {
  enum class Kind { none, partial, whole };  ///< partial if the text ends too early to tell

  Kind kind = Kind::none;
  size_t length = 0;
  std::string_view name, key;

  bool is_whole() const { return kind == Kind::whole; }
  bool is_partial() const { return kind == Kind::partial; }
};

/// What a pattern's holes may hold.
struct Holes {
  std::span<const std::string> names;  ///< the longest first
  std::string_view key;                ///< any, if it is empty
};

struct Pattern {
  struct Piece {
    /// A blank matches any few blanks, or none. One is allowed around each token and brace, too.
    enum class Kind { text, token, blank, name, key, id, index, any };

    Kind kind;
    std::string text;  ///< as it is usually written
    Token token = 0;
  };

  /// `source` is one of a Dialect's strings.
  Pattern(std::string_view source, const Tokenizer& tokenizer);

  /// At the start of the text.
  Match match(std::string_view text, const Holes& holes = {}) const;
  /// Before the first hole.
  std::optional<Token> first_token() const;
  bool has(Piece::Kind kind) const;
  /// Without the blanks around it. It has no holes.
  std::string spelled() const;

  std::string leading, trailing;  ///< the blanks around it, which are no part of a match
  std::vector<Piece> pieces;
};

}  // namespace infer::chat
