#include "chat/pattern.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/strings.h"

namespace infer::chat {
namespace {

using PieceKind = Pattern::Piece::Kind;

/// These bound the text that is held back while a marker is undecided.
constexpr size_t kLongestBlank = 64;
constexpr size_t kLongestHole = 256;

constexpr std::array<std::pair<std::string_view, PieceKind>, 5> kHoles = {{{"{name}", PieceKind::name},
                                                                           {"{key}", PieceKind::key},
                                                                           {"{id}", PieceKind::id},
                                                                           {"{index}", PieceKind::index},
                                                                           {"{any}", PieceKind::any}}};

/// The piece that the source starts with, or one byte of a text.
Pattern::Piece piece_at(std::string_view source, const Tokenizer& tokenizer) {
  for (const auto& [spelling, kind] : kHoles) {
    if (source.starts_with(spelling)) return {kind, std::string(spelling)};
  }
  if (is_blank(source[0])) return {PieceKind::blank, std::string(source.substr(0, source.find_first_not_of(kBlanks)))};
  if (const std::optional<Token> token = tokenizer.added_token_at(source))
    return {PieceKind::token, std::string(tokenizer.spelling(*token)), *token};
  return {PieceKind::text, std::string(source.substr(0, 1))};
}

bool allows_blanks_around(const Pattern::Piece& piece) {
  return piece.kind == PieceKind::token || piece.text == "{" || piece.text == "}";
}

class PatternMatcher {
 public:
  PatternMatcher(std::span<const Pattern::Piece> pieces, std::string_view text, const Holes& holes)
      : pieces_(pieces), text_(text), holes_(holes) {}

  Match from(size_t piece, size_t at) const {
    if (piece == pieces_.size()) return {Match::Kind::whole, at};
    if (at == text_.size()) return {Match::Kind::partial};
    const Pattern::Piece& next = pieces_[piece];
    switch (next.kind) {
      case PieceKind::text: return literal(next.text, piece, at);
      case PieceKind::token: return literal(token_code(next.token), piece, at);
      case PieceKind::blank: {
        const size_t end = std::min(text_.find_first_not_of(kBlanks, at), text_.size());
        return end - at > kLongestBlank ? Match() : from(piece + 1, end);
      }
      case PieceKind::name: return name(piece, at);
      case PieceKind::key: return holes_.key.empty() ? hole(piece, at) : literal(holes_.key, piece, at);
      default: return hole(piece, at);
    }
  }

 private:
  Match literal(std::string_view wanted, size_t piece, size_t at) const {
    const std::string_view rest = text_.substr(at);
    if (rest.starts_with(wanted)) return from(piece + 1, at + wanted.size());
    return {wanted.starts_with(rest) ? Match::Kind::partial : Match::Kind::none};
  }

  Match name(size_t piece, size_t at) const {
    for (const std::string& each : holes_.names) {
      Match match = literal(each, piece, at);
      if (match.is_whole() && piece + 1 == pieces_.size()) {  // only the next byte shows that the name has ended
        if (match.length == text_.size()) return {Match::Kind::partial};
        if (const auto next = static_cast<uint8_t>(text_[match.length]); std::isalnum(next) != 0 || next == '_')
          continue;
      }
      match.name = each;
      if (match.kind != Match::Kind::none) return match;
    }
    return {};
  }

  /// The shortest text on one line, without a token or a tag, after which the rest matches.
  Match hole(size_t piece, size_t at) const {
    const bool is_key = pieces_[piece].kind == PieceKind::key;
    // A key with nothing before it must not reach past the end of the arguments.
    const std::string_view ends = piece == 0 ? "\n<)]}" : "\n<";
    if (is_key && text_[at] == '/') return {};  // where a key is a tag's name, this closes a tag
    for (size_t end = at; end - at <= kLongestHole; ++end) {
      if (end == text_.size()) return {Match::Kind::partial};
      Match match = is_key && end == at ? Match() : from(piece + 1, end);
      if (is_key) match.key = text_.substr(at, end - at);
      if (match.kind != Match::Kind::none) return match;
      if (starts_with_token(text_.substr(end)) || contains(ends, text_.substr(end, 1))) break;
    }
    return {};
  }

  std::span<const Pattern::Piece> pieces_;
  std::string_view text_;
  const Holes& holes_;
};

}  // namespace

// A byte that UTF-8 never has, and then six bits at a time in bytes that start no character.
std::string token_code(Token token) {
  std::string code = "\xff";
  for (int shift = 18; shift >= 0; shift -= 6) code += static_cast<char>(0x80 | (token >> shift & 0x3f));
  return code;
}

Token token_at(std::string_view text) {
  Token token = 0;
  for (const char byte : text.substr(1, kTokenCodeBytes - 1)) token = token << 6 | (byte & 0x3f);
  return token;
}

Pattern::Pattern(std::string_view source, const Tokenizer& tokenizer) {
  for (bool may_have_blank = false; !source.empty();) {
    Piece piece = piece_at(source, tokenizer);
    source.remove_prefix(piece.text.size());
    const bool is_loose = std::exchange(may_have_blank, allows_blanks_around(piece)) || may_have_blank;
    const bool follows_content = !pieces.empty() && pieces.back().kind != PieceKind::blank;
    if (is_loose && follows_content && piece.kind != PieceKind::blank) pieces.push_back({PieceKind::blank});
    if (piece.kind == PieceKind::text && !pieces.empty() && pieces.back().kind == PieceKind::text) {
      pieces.back().text += piece.text;
    } else if (piece.kind == PieceKind::blank && (pieces.empty() || source.empty())) {
      (source.empty() ? trailing : leading) = piece.text;
    } else {
      pieces.push_back(std::move(piece));
    }
  }
}

Match Pattern::match(std::string_view text, const Holes& holes) const {
  return PatternMatcher(pieces, text, holes).from(0, 0);
}

std::optional<Token> Pattern::first_token() const {
  for (const Piece& piece : pieces) {
    if (piece.kind == PieceKind::token) return piece.token;
    if (piece.kind != PieceKind::text && piece.kind != PieceKind::blank) break;
  }
  return std::nullopt;
}

bool Pattern::has(Piece::Kind kind) const { return std::ranges::count(pieces, kind, &Piece::kind) > 0; }

std::string Pattern::spelled() const {
  std::string text;
  for (const Piece& piece : pieces) text += piece.text;
  return text;
}

}  // namespace infer::chat
