#include "chat/syntax.h"

#include "base/strings.h"

namespace infer::chat {
namespace {

std::vector<std::string> texts_after_closing_tag(const Syntax& syntax) {
  const auto starts_with_text = [](const Pattern& each) {
    return !each.pieces.empty() && each.pieces[0].kind == Pattern::Piece::Kind::text;
  };
  if (syntax.after_value[0].pieces.size() != 1 || !starts_with_text(syntax.after_value[0])) return {};
  std::vector<std::string> texts;
  for (const Syntax::Patterns* patterns : {&syntax.before_value, &syntax.separator, &syntax.next, &syntax.last}) {
    if (!std::ranges::all_of(*patterns, starts_with_text)) return {};
    for (const Pattern& pattern : *patterns) texts.push_back(pattern.pieces[0].text);
  }
  return texts;
}

}  // namespace

Syntax::Syntax(Dialect described, const Tokenizer& vocabulary) : dialect(std::move(described)), tokenizer(vocabulary) {
  const auto add = [&](Patterns& patterns, const std::vector<std::string>& sources) {
    for (const std::string& source : sources) {
      for (const Pattern::Piece& piece : patterns.emplace_back(source, tokenizer).pieces) {
        if (piece.kind == Pattern::Piece::Kind::token) markers.insert(piece.token);
      }
    }
  };
  for (const Dialect::ThinkingTags& tags : dialect.thinking) {
    add(thinking_open, {tags.open});
    add(thinking_close, {tags.close});
  }
  add(text_open, dialect.text_open);
  add(text_close, dialect.text_close);
  if (!dialect.calls) return;
  const Dialect::Calls& calls = *dialect.calls;
  add(first, calls.first);
  add(leading, calls.leading);
  add(next, calls.next);
  add(last, calls.last);
  std::ranges::stable_sort(last, std::greater(), [](const Pattern& each) { return each.pieces.size(); });
  if (!calls.quote.empty()) add(quote, {calls.quote});
  if (!calls.pairs) return;
  add(before_value, {calls.pairs->before_string, calls.pairs->before_other});
  add(after_value, {calls.pairs->after_string, calls.pairs->after_other});
  if (!calls.pairs->separator.empty()) add(separator, {calls.pairs->separator});
  if (calls.pairs->has_raw_strings) after_closing_tag = texts_after_closing_tag(*this);
}

Opening Syntax::opening_of(std::span<const Token> prompt, bool is_message) const {
  constexpr size_t kEnoughTokens = 64;
  std::string text;
  for (const Token token : prompt.last(std::min(kEnoughTokens, prompt.size()))) text += tokenizer.piece(token);
  const auto ends_with = [end = trimmed(text)](const Pattern& pattern) {
    return end.ends_with(trimmed(pattern.spelled()));
  };
  for (size_t tags = 0; tags < thinking_open.size(); ++tags) {
    if (ends_with(thinking_open[tags])) return {Opening::Place::thinking, tags};
  }
  if (!is_message || std::ranges::any_of(text_open, ends_with)) return {Opening::Place::text};
  // Where sections repeat, what closes thinking is the header that every message has.
  const bool is_closed = !dialect.repeats_sections && std::ranges::any_of(thinking_close, ends_with);
  return {is_closed ? Opening::Place::answer : Opening::Place::message};
}

std::vector<Token> Syntax::closing_tokens(size_t tags, bool has_begun) const {
  const Pattern& close = thinking_close[tags];
  std::vector<Token> tokens;
  std::string text = has_begun ? close.leading : "";
  const auto add_text = [&] {
    for (const Token token : tokenizer.encode_continuation(std::exchange(text, {}))) tokens.push_back(token);
  };
  for (const Pattern::Piece& piece : close.pieces) {
    if (piece.kind == Pattern::Piece::Kind::token) {
      add_text();
      tokens.push_back(piece.token);
    } else {
      text += piece.text;
    }
  }
  text += close.trailing;
  add_text();
  return tokens;
}

}  // namespace infer::chat
