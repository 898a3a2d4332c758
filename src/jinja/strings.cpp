#include "jinja/strings.h"

#include <algorithm>
#include <boost/algorithm/searching/knuth_morris_pratt.hpp>
#include <string>

#include "base/error.h"
#include "base/utf8.h"
#include "jinja/unicode.h"

namespace infer::jinja::strings {
namespace {

using unicode::Case;
using unicode::Character;
using unicode::Characters;

std::string reversed(std::string_view text) { return {text.rbegin(), text.rend()}; }

/// The character nearest to one end of a text that is not empty.
Character outermost(std::string_view text, Side side) {
  return side == Side::left ? unicode::character_at(text, 0) : unicode::character_before(text, text.size());
}

/// What remains when characters are dropped from one side for as long as they satisfy `drops`.
template <class Predicate>
Text drop_while(Budget& budget, Text text, Side side, const Predicate& drops) {
  while (!text.empty()) {
    budget.spend(1);
    const Character edge = outermost(text.view(), side);
    if (!drops(edge.code)) break;
    text = side == Side::left ? text.part(edge.end, text.size()) : text.part(0, edge.begin);
  }
  return text;
}

void split_at_spaces(Budget& budget, Text rest, int64_t limit, Side from, Sequence& pieces) {
  for (; !(rest = strip(budget, rest, from)).empty() && limit != 0; --limit) {
    const Text after = drop_while(budget, rest, from, [](char32_t code) { return !unicode::is_space(code); });
    pieces.add(from == Side::left ? rest.part(0, rest.size() - after.size()) : rest.part(after.size(), rest.size()));
    rest = after;
  }
  if (!rest.empty()) pieces.add(rest);
}

void split_at(const Text& text, std::string_view separator, int64_t limit, Side from, Sequence& pieces) {
  if (separator.empty()) throw Error("cannot split at an empty separator");
  const bool forward = from == Side::left;
  const std::string searched = forward ? std::string(text.view()) : reversed(text.view());
  const std::string needle = forward ? std::string(separator) : reversed(separator);
  for (size_t begin = 0; begin <= text.size(); --limit) {
    const size_t end = std::min(limit == 0 ? kNowhere : strings::find(searched, needle, begin), text.size());
    pieces.add(forward ? text.part(begin, end) : text.part(text.size() - end, text.size() - begin));
    begin = end + needle.size();
  }
}

/// A capital sigma has its own lower case where a word ends.
bool is_final_sigma(Budget& budget, const Text& text, Character sigma) {
  const auto cased_neighbour = [&](const Text& part, Side side) {
    const Text rest = drop_while(budget, part, side, unicode::is_case_ignorable);
    return !rest.empty() && unicode::is_cased(outermost(rest.view(), side).code);
  };
  return sigma.code == U'Σ' && cased_neighbour(text.part(0, sigma.begin), Side::right) &&
         !cased_neighbour(text.part(sigma.end, text.size()), Side::left);
}

/// The case that a character takes, or nothing if it stays as it is.
std::optional<Case> case_for(Casing casing, Character character, char32_t before) {
  switch (casing) {
    case Casing::lower: return Case::lower;
    case Casing::upper: return Case::upper;
    case Casing::folded: return Case::folded;
    case Casing::capitalized: return character.begin == 0 ? Case::title : Case::lower;
    case Casing::title: return unicode::is_cased(before) ? Case::lower : Case::title;
    case Casing::words: {
      const bool opens = std::u32string_view(U"-({[<").find(before) != kNowhere;
      return opens || unicode::is_space(before) ? Case::upper : Case::lower;
    }
    case Casing::swapped:
      if (unicode::is_upper(character.code)) return Case::lower;
      if (unicode::is_lower(character.code)) return Case::upper;
  }
  return std::nullopt;
}

bool all_cased_are(Budget& budget, const Text& text, bool (*has_case)(char32_t)) {
  bool any = false;
  for (const Character next : Characters(text.view())) {
    budget.spend(1);
    if (!unicode::is_cased(next.code)) continue;
    if (!has_case(next.code)) return false;
    any = true;
  }
  return any;
}

}  // namespace

size_t find(std::string_view text, std::string_view needle, size_t from) {
  // string_view::find turns quadratic on repetitive text, which matters only with a long needle.
  constexpr size_t kLongNeedle = 16;
  if (needle.size() < kLongNeedle) return text.find(needle, from);
  if (needle.size() > text.size() - from) return kNowhere;
  const auto found =
      boost::algorithm::knuth_morris_pratt_search(text.begin() + from, text.end(), needle.begin(), needle.end()).first;
  return found == text.end() ? kNowhere : found - text.begin();
}

size_t find_last(std::string_view text, std::string_view needle) {
  const size_t found = strings::find(reversed(text), reversed(needle));
  return found == kNowhere ? kNowhere : text.size() - found - needle.size();
}

Text strip(Budget& budget, const Text& text, Side side, const Value& characters) {
  const std::string_view set = characters.is_none() ? "" : characters.text().view();
  const auto drops = [&](char32_t code) {
    if (characters.is_none()) return unicode::is_space(code);
    std::string bytes;
    utf8::append(bytes, code);
    budget.spend_on_bytes(set.size());
    return find(set, bytes) != kNowhere;
  };
  const Text rest = side == Side::right ? text : drop_while(budget, text, Side::left, drops);
  return side == Side::left ? rest : drop_while(budget, rest, Side::right, drops);
}

Value split(Budget& budget, const Text& text, const Value& separator, int64_t limit, Side from) {
  auto pieces = new_sequence(budget);
  if (separator.is_none()) {
    split_at_spaces(budget, text, limit, from, *pieces);
  } else {
    split_at(text, separator.text().view(), limit, from, *pieces);
  }
  if (from == Side::left) return pieces;
  auto in_order = new_sequence(budget);
  for (size_t i = pieces->size(); i-- > 0;) in_order->add(pieces->items()[i]);
  return in_order;
}

std::shared_ptr<Sequence> split_lines(Budget& budget, const Text& text, bool keep_ends) {
  auto lines = new_sequence(budget);
  size_t begin = 0;
  for (const Character next : Characters(text.view())) {
    if (next.begin < begin || !unicode::is_line_break(next.code)) continue;
    const size_t end = next.end + (text.view().substr(next.begin, 2) == "\r\n" ? 1 : 0);
    lines->add(text.part(begin, keep_ends ? end : next.begin));
    begin = end;
  }
  if (begin < text.size()) lines->add(text.part(begin, text.size()));
  return lines;
}

Text replace(Budget& budget, const Text& text, const Text& old, const Text& replacement, int64_t limit) {
  TextBuilder out(budget);
  size_t copied = 0;
  for (size_t from = 0; limit != 0; --limit) {
    const size_t found = find(text.view(), old.view(), from);
    if (found == kNowhere) break;
    budget.spend(1);
    out.append(text.part(copied, found));
    out.append(replacement);
    copied = found + old.size();
    if (found == text.size()) break;
    from = old.empty() ? unicode::character_at(text.view(), found).end : copied;
  }
  out.append(text.part(copied, text.size()));
  return out.text();
}

Text pad(Budget& budget, const Text& text, int64_t width, Side side, const Text& fill) {
  if (unicode::length(fill.view()) != 1) throw Error("the fill must be one character");
  const int64_t missing = width - static_cast<int64_t>(unicode::length(text.view()));
  if (missing <= 0) return text;
  // An odd character goes to the left only if the width is odd too.
  const int64_t left = side == Side::both ? missing / 2 + (missing & width & 1) : side == Side::left ? missing : 0;
  TextBuilder out(budget);
  out.repeat(fill, left);
  out.append(text);
  out.repeat(fill, missing - left);
  return out.text().as_markup(text.is_markup());
}

Text recase(Budget& budget, const Text& text, Casing casing) {
  TextBuilder out(budget);
  char32_t before = ' ';
  for (const Character next : Characters(text.view())) {
    const std::optional<Case> target = case_for(casing, next, before);
    if (!target || next.code == utf8::kReplacement) {
      out.append(text.part(next.begin, next.end));
    } else if (target == Case::lower && is_final_sigma(budget, text, next)) {
      out.append("ς", text.marked(next.begin));
    } else {
      out.append(unicode::with_case(next.code, *target), text.marked(next.begin));
    }
    before = next.code;
  }
  return out.text().as_markup(text.is_markup() && casing != Casing::words);
}

bool is_lower(Budget& budget, const Text& text) { return all_cased_are(budget, text, unicode::is_lower); }
bool is_upper(Budget& budget, const Text& text) { return all_cased_are(budget, text, unicode::is_upper); }

bool is_title(Budget& budget, const Text& text) {
  bool any = false;
  bool in_word = false;
  for (const Character next : Characters(text.view())) {
    budget.spend(1);
    const bool cased = unicode::is_cased(next.code);
    if (cased && unicode::is_lower(next.code) != in_word) return false;
    in_word = cased;
    any |= cased;
  }
  return any;
}

Text escape(Budget& budget, const Text& text) {
  if (text.is_markup()) return text;
  constexpr std::string_view kReserved = "&<>'\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  TextBuilder out(budget);
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t reserved = kReserved.find(text.view()[i]);
    out.append(reserved != kNowhere ? kEntities[reserved] : text.view().substr(i, 1), text.marked(i));
  }
  return out.text().as_markup();
}

}  // namespace infer::jinja::strings
