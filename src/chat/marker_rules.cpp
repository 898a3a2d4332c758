#include "chat/marker_rules.h"

#include <cctype>

#include "base/strings.h"

namespace infer::chat {

using grammar::Ranges;
using grammar::Regular;
using grammar::Sequence;

MarkerRules::MarkerRules(const Syntax& syntax, grammar::Grammar& rules, bool has_exact_blanks)
    : syntax_(syntax), grammar_(rules), has_exact_blanks_(has_exact_blanks), scalars_(rules) {
  constexpr uint32_t kLongestId = 40;
  id_ = grammar_.repeat(grammar_.character(Ranges::of_pairs("09AZaz__-.::")), 1, kLongestId);
  index_ = grammar_.repeat(grammar::byte_from('0', '9'), 1, 4);

  std::vector<Ranges::Range> controls;
  for (Token token = 0; token < std::ssize(syntax.tokenizer); ++token) {
    if (syntax.tokenizer.is_control(token) && !syntax.markers.contains(token)) controls.emplace_back(token, token);
  }
  other_control_ = tokens(std::move(controls));

  std::vector<const Pattern*> ends_of_strings;
  for (const Syntax::Patterns* patterns : {&syntax.text_close, &syntax.after_value, &syntax.quote}) {
    for (const Pattern& pattern : *patterns) ends_of_strings.push_back(&pattern);
  }
  scalars_.allow_in_strings(quotable_tokens(ends_of_strings));
}

Sequence MarkerRules::tokens(std::vector<Ranges::Range> ranges) {
  return ranges.empty() ? grammar_.choice({}) : grammar_.token(Ranges(std::move(ranges)));
}

Sequence MarkerRules::quotable_tokens(const std::vector<const Pattern*>& ends) {
  std::vector<Ranges::Range> quotable;
  for (const Token token : syntax_.markers) {
    const bool is_end = std::ranges::any_of(ends, [&](const Pattern* end) { return end->first_token() == token; });
    const bool needs_escapes = syntax_.tokenizer.piece(token).find_first_of("\"'\\\n") != kNowhere;
    if (!is_end && !needs_escapes && !syntax_.tokenizer.is_control(token)) quotable.emplace_back(token, token);
  }
  return tokens(std::move(quotable));
}

Sequence MarkerRules::blank(const std::string& usual) {
  if (has_exact_blanks_) return grammar::text(usual);
  const auto [entry, is_new] = blanks_.try_emplace(usual);
  if (is_new) {
    entry->second =
        grammar_.choice({grammar::text(usual), grammar_.repeat(grammar_.character(Ranges::of_pairs("\n\n  ")), 0, 2)});
  }
  return entry->second;
}

Sequence MarkerRules::marker(const Pattern& pattern, const Sequence& filling) {
  using Kind = Pattern::Piece::Kind;
  const std::vector<Pattern::Piece>& pieces = pattern.pieces;
  const auto is_in_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '{' || byte == '}'; };
  Sequence all;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Pattern::Piece& piece = pieces[i];
    switch (piece.kind) {
      case Kind::text: all = all + grammar::text(piece.text); break;
      case Kind::token: all = all + tokens({{piece.token, piece.token}}); break;
      case Kind::blank: {
        const bool parts_words = piece.text == " " && i + 1 < pieces.size() && is_in_word(pieces[i - 1].text.back()) &&
                                 is_in_word(pieces[i + 1].text[0]);
        all = all + (parts_words ? grammar::text(" ") : blank(piece.text));
        break;
      }
      case Kind::name:
      case Kind::key: all = all + filling; break;
      case Kind::id: all = all + id_; break;
      case Kind::index: all = all + index_; break;
      case Kind::any: return grammar_.choice({});
    }
  }
  return all;
}

Sequence MarkerRules::spaced(const Pattern& pattern, const Sequence& filling) {
  const auto edge = [&](const std::string& usual) { return usual.empty() ? Sequence() : blank(usual); };
  return edge(pattern.leading) + marker(pattern, filling) + edge(pattern.trailing);
}

Sequence MarkerRules::any_of(const Syntax::Patterns& patterns) {
  std::vector<Sequence> all;
  for (const Pattern& pattern : patterns) all.push_back(spaced(pattern));
  return grammar_.choice(all);
}

/// The text that commits a model to a marker without tokens: its first tag, or else all up to the start of a name.
Regular::Term MarkerRules::beginning_of(const Pattern& pattern) {
  using Kind = Pattern::Piece::Kind;
  Regular& regular = scalars_.regular();
  const Ranges blanks = Ranges::of_pairs("\t\n\r\r  ");
  const std::string& first = pattern.pieces[0].text;
  if (first[0] == '<' || (first[0] == '[' && first.ends_with(']'))) return regular.literal(first);
  Regular::Term term = Regular::kEmpty;
  for (const Pattern::Piece& piece : pattern.pieces) {
    if (piece.kind != Kind::text && piece.kind != Kind::blank)
      return regular.then(term, regular.one_of(blanks.inverse()));
    term = regular.then(
        term, piece.kind == Kind::text ? regular.literal(piece.text) : regular.repeat(regular.one_of(blanks), 0));
  }
  return term;
}

Sequence MarkerRules::free_text(const std::vector<const Pattern*>& ends, const std::vector<const Pattern*>& not_first) {
  Regular& regular = scalars_.regular();
  const Regular::Term blanks = regular.repeat(regular.one_of(Ranges::of_pairs("\t\n\r\r  ")), 0);
  std::vector<Regular::Term> conditions;
  for (const Pattern* end : ends) {
    if (!end->first_token()) conditions.push_back(regular.without(beginning_of(*end)));
  }
  for (const Pattern* start : not_first) {
    if (!start->first_token())
      conditions.push_back(
          regular.all_but(regular.then(regular.then(blanks, beginning_of(*start)), Regular::kAnything)));
  }
  std::vector<const Pattern*> all = ends;
  all.insert(all.end(), not_first.begin(), not_first.end());
  const Sequence token = grammar_.choice({quotable_tokens(all), other_control_});
  if (conditions.empty()) return grammar_.repeat(grammar_.choice({grammar::byte_from(0, UINT8_MAX), token}), 0);
  return regular.add(regular.both(conditions), [&](const Ranges& characters) {
    const Sequence character = grammar_.character(characters);
    return characters.has(grammar::kLastCharacter) ? grammar_.choice({character, token}) : character;
  });
}

}  // namespace infer::chat
