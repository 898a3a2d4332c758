#include "chat/parser.h"

#include <algorithm>

#include "base/strings.h"

namespace infer::chat {

Parser::Parser(const Syntax& syntax, const Functions& functions, Opening opening, AnswerFormat::Kind format)
    : syntax_(syntax),
      functions_(functions),
      has_format_(format != AnswerFormat::Kind::free),
      calls_follow_text_(!functions.names.empty() && (!has_format_ || format == AnswerFormat::Kind::grammar)),
      place_(opening.place == Opening::Place::thinking ? Place::thinking
             : opening.place == Opening::Place::text   ? Place::text
                                                       : Place::start),
      tags_(opening.tags),
      may_think_(opening.place == Opening::Place::message || (opening.place == Opening::Place::answer && !has_format_)),
      drops_blanks_((place_ == Place::thinking && !opening.has_thought) ||
                    (opening.place == Opening::Place::answer && !has_format_)) {
  if (opening.place == Opening::Place::message && !has_format_) padding_ = syntax.dialect.text_padding;
}

template <class Kind>
std::string& Parser::piece() {
  if (events_.empty() || !std::holds_alternative<Kind>(events_.back())) events_.emplace_back(Kind{});
  return std::get<Kind>(events_.back()).text;
}

std::string_view Parser::take_unit() {
  const bool is_token = starts_with_token(rest_);
  const std::string_view unit = is_token ? syntax_.tokenizer.piece(token_at(rest_)) : rest_.substr(0, 1);
  rest_.remove_prefix(is_token ? std::min(kTokenCodeBytes, rest_.size()) : 1);
  return unit;
}

template <class Kind>
bool Parser::emit_unit() {
  piece<Kind>().append(std::exchange(blanks_, {})).append(take_unit());
  return true;
}

Parser::Found Parser::find(std::span<const Pattern> patterns, std::string_view key) {
  Found half;
  for (const Pattern& pattern : patterns) {
    const Found found{pattern.match(rest_, {functions_.names, key}), &pattern};
    if (found.is_whole() || (found.is_partial() && !is_finishing_)) return found;
    if (found.is_partial() && drops_half_markers_ && rest_.find('\xff') != kNowhere) half = found;
  }
  return half;
}

Parser::Found Parser::find_call(std::span<const Pattern> heads) {
  if (functions_.names.empty()) return {};
  Found head = find(heads);
  if (!head.is_whole() || syntax_.dialect.calls->pairs) return head;
  const size_t next = rest_.find_first_not_of(kBlanks, head.length);
  if (next == kNowhere && (!is_finishing_ || drops_half_markers_)) head.kind = Match::Kind::partial;
  return head.is_partial() || (next != kNowhere && rest_[next] == '{') ? head : Found();
}

Parser::Found Parser::find_raw_end() {
  Found end = find({value_end_, 1}, key_);
  if (!end.is_whole() || syntax_.after_closing_tag.empty()) return end;
  const std::string_view next = rest_.substr(std::min(rest_.find_first_not_of(kBlanks, end.length), rest_.size()));
  if (std::ranges::any_of(syntax_.after_closing_tag, [&](const std::string& text) { return next.starts_with(text); }))
    return end;
  if (std::ranges::none_of(syntax_.after_closing_tag, [&](const std::string& text) { return text.starts_with(next); }))
    return {};
  if (!is_finishing_) end.kind = Match::Kind::partial;
  return end;
}

void Parser::pass(const Found& found) {
  rest_.remove_prefix(found.length);
  blanks_.clear();
  if (text_so_far_ == TextSoFar::unbroken) text_so_far_ = TextSoFar::broken;
}

void Parser::start_call(const Found& head) {
  function_ = head.name;
  events_.emplace_back(CallStart{.name = std::string(function_)});
  pass(head);
  literal_ = {};
  pair_count_ = 0;
  place_ = syntax_.dialect.calls->pairs ? Place::pairs : Place::literal;
  if (place_ == Place::pairs) piece<CallArguments>() += '{';
}

void Parser::start_answer(Place place, const Pattern& after) {
  place_ = place;
  may_think_ = syntax_.dialect.repeats_sections;
  is_text_open_ = true;
  drops_blanks_ = !has_format_;
  if (has_format_) padding_ = after.trailing;
}

bool Parser::read_start() {
  if (is_blank(rest_[0])) {
    blanks_ += take_unit();
    return true;
  }
  for (const auto* heads : {&syntax_.leading, &syntax_.first}) {
    const Found head = find_call(*heads);
    if (head.is_whole()) start_call(head);
    if (head.kind != Match::Kind::none) return head.is_whole();
  }
  if (const Found open = may_think_ ? find(syntax_.thinking_open) : Found(); open.kind != Match::Kind::none) {
    if (open.is_partial()) return false;
    tags_ = open.pattern - syntax_.thinking_open.data();
    pass(open);
    place_ = Place::thinking;
    return drops_blanks_ = true;
  }
  const Found open = find(syntax_.text_open);
  if (open.is_partial()) return false;
  place_ = Place::text;
  if (open.is_whole()) {
    pass(open);
    start_answer(Place::text, *open.pattern);
  }
  return true;
}

bool Parser::read_thinking() {
  if (is_blank(rest_[0])) {
    blanks_ += take_unit();
    return true;
  }
  const Found close = find({&syntax_.thinking_close[tags_], 1});
  const Found head = syntax_.dialect.calls_end_thinking ? find_call(syntax_.first) : Found();
  if (close.is_whole()) {
    pass(close);
    start_answer(Place::start, *close.pattern);
  } else if (head.is_whole()) {
    start_call(head);
  } else {
    return !close.is_partial() && !head.is_partial() && emit_unit<Thinking>();
  }
  return true;
}

bool Parser::read_text() {
  // A closing marker that is plain text may be meant as such, unless a marker has opened the text.
  const bool may_close =
      !syntax_.text_close.empty() && (syntax_.text_close[0].first_token() || (is_text_open_ && !has_format_));
  if (is_blank(rest_[0]) && (calls_follow_text_ || (may_close && !has_format_))) {
    blanks_ += take_unit();
    return true;
  }
  const Found head = calls_follow_text_ ? find_call(syntax_.first) : Found();
  if (head.is_whole()) start_call(head);
  if (head.kind != Match::Kind::none) return head.is_whole();
  const Found close = may_close ? find(syntax_.text_close) : Found();
  if (close.is_partial()) return false;
  if (!close.is_whole()) {
    if (std::exchange(text_so_far_, TextSoFar::unbroken) == TextSoFar::broken && !has_format_) blanks_.insert(0, "\n");
    return emit_unit<Text>();
  }
  pass(close);
  start_answer(Place::start, *close.pattern);
  return true;
}

bool Parser::read_literal() {
  std::string& json = piece<CallArguments>();
  if (const Found quote = find(syntax_.quote); quote.kind != Match::Kind::none) {
    if (quote.is_partial()) return false;
    pass(quote);
    literal_.take_quote(json);
  } else {
    const std::string_view before = rest_;
    const std::string_view unit = take_unit();
    for (size_t i = 0; i < unit.size() && !literal_.is_complete(); ++i) {
      if (!literal_.take(unit[i], json)) rest_ = before;
    }
  }
  if (literal_.is_complete()) place_ = syntax_.dialect.calls->pairs ? Place::closing : Place::after_call;
  return true;
}

bool Parser::read_pairs() {
  if (is_blank(rest_[0])) return !take_unit().empty();
  if (const Found separator = find(syntax_.separator); separator.is_partial() || separator.length > 0) {
    pass(separator);
    return separator.is_whole();
  }
  const Found open = find(syntax_.before_value);
  if (open.is_partial()) return false;
  if (!open.is_whole()) {
    piece<CallArguments>() += '}';
    place_ = Place::after_call;
    return true;
  }
  key_ = open.key;
  pass(open);
  std::string& json = piece<CallArguments>();
  append_escaped(json += pair_count_++ > 0 ? ", \"" : "\"", key_);
  json += "\": ";

  const Dialect::Pairs& pairs = *syntax_.dialect.calls->pairs;
  const size_t kind = open.pattern - syntax_.before_value.data();
  value_end_ = &syntax_.after_value[kind];
  value_types_ = pairs.before_string == pairs.before_other ? functions_.types.find(function_)->second.of(key_)
                 : kind == 0                               ? uint8_t{grammar::kString}
                                                           : grammar::kAllTypes & ~grammar::kString;
  literal_ = {};
  raw_ = RawValue(value_types_);
  has_value_begun_ = false;
  padding_ = open.pattern->trailing;
  place_ = pairs.has_raw_strings ? Place::raw : Place::literal;
  return true;
}

bool Parser::read_raw() {
  const bool is_first = !std::exchange(has_value_begun_, true);
  if (is_first && (value_types_ & grammar::kString) == 0 && (rest_[0] == '[' || rest_[0] == '{')) {
    place_ = Place::literal;
    return true;
  }
  if (is_blank(rest_[0])) {
    blanks_ += take_unit();
    return true;
  }
  const Found end = find_raw_end();
  if (end.is_partial()) return false;
  std::string& json = piece<CallArguments>();
  if (!end.is_whole()) {
    raw_.take(std::exchange(blanks_, {}).append(take_unit()), json);
    return true;
  }
  if (blanks_.ends_with(value_end_->leading)) blanks_.resize(blanks_.size() - value_end_->leading.size());
  raw_.take(blanks_, json);
  raw_.finish(json);
  pass(end);
  place_ = Place::pairs;
  return true;
}

bool Parser::read_closing() {
  if (is_blank(rest_[0])) return !take_unit().empty();
  const Found end = find({value_end_, 1}, key_);
  if (end.is_partial()) return false;
  pass(end);
  place_ = Place::pairs;
  return true;
}

bool Parser::read_after_call() {
  if (is_blank(rest_[0])) return !take_unit().empty();
  const Found head = find_call(syntax_.next);
  if (head.is_whole()) start_call(head);
  if (head.kind != Match::Kind::none) return head.is_whole();
  const Found end = find(syntax_.last);
  if (end.is_partial()) return false;
  // At the very end, what is left may be the start of the closing marker.
  const auto starts = [&](const Pattern& last) { return last.match(rest_).is_partial(); };
  rest_.remove_prefix(!end.is_whole() && std::ranges::any_of(syntax_.last, starts) ? rest_.size() : end.length);
  place_ = Place::start;
  may_think_ = false;
  is_text_open_ = true;
  return drops_blanks_ = true;
}

bool Parser::advance() {
  if (!padding_.empty()) {
    if (!is_finishing_ && rest_.size() < padding_.size() && padding_.starts_with(rest_)) return false;
    rest_.remove_prefix(rest_.starts_with(padding_) ? padding_.size() : 0);
    padding_.clear();
    return true;
  }
  if (drops_blanks_ && is_blank(rest_[0])) return !take_unit().empty();
  drops_blanks_ = false;
  switch (place_) {
    case Place::start: return read_start();
    case Place::thinking: return read_thinking();
    case Place::text: return read_text();
    case Place::literal: return read_literal();
    case Place::pairs: return read_pairs();
    case Place::raw: return read_raw();
    case Place::closing: return read_closing();
    case Place::after_call: return read_after_call();
  }
  return false;
}

Parser::Events Parser::push(std::string_view text) {
  rest_ = held_ += text;
  while (!rest_.empty() && advance()) continue;
  held_.erase(0, held_.size() - rest_.size());
  std::erase_if(events_, [](const ChatEvent::What& event) {
    const auto* arguments = std::get_if<CallArguments>(&event);
    return arguments != nullptr && arguments->text.empty();
  });
  return std::exchange(events_, {});
}

Parser::Events Parser::finish(bool is_cut_off) {
  is_finishing_ = true;
  drops_half_markers_ = is_cut_off;
  events_ = push("");
  const bool are_blanks_text = place_ == Place::text || (place_ == Place::start && function_.empty());
  if (are_blanks_text && !blanks_.empty()) piece<Text>() += blanks_;
  if ((place_ == Place::pairs || place_ == Place::closing) && !is_cut_off) piece<CallArguments>() += '}';
  return std::exchange(events_, {});
}

}  // namespace infer::chat
