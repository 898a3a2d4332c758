// The methods of a string.
#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/formatting.h"
#include "jinja/strings.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

using strings::Casing;
using strings::Side;

/// The part of the subject that the parameters `start` and `end` select; nothing if they cross.
std::optional<Text> window(const Call& call) {
  const Text& text = call.subject.text();
  if (call.find(1) == nullptr && call.find(2) == nullptr) return text;
  const auto length = static_cast<int64_t>(unicode::length(call.text().view()));
  const auto resolve = [&](const Value& bound, int64_t otherwise) {
    if (bound.is_none()) return otherwise;
    return bound.index() < 0 ? std::max<int64_t>(bound.index() + length, 0) : bound.index();
  };
  const int64_t start = resolve(call.get(1), 0);
  const int64_t end = std::min(resolve(call.get(2), length), length);
  if (start > end) return std::nullopt;
  return text.part(unicode::offset_of(text.view(), start), unicode::offset_of(text.view(), end));
}

template <Side side>
size_t search(std::string_view text, std::string_view needle) {
  return side == Side::left ? strings::find(text, needle) : strings::find_last(text, needle);
}

template <Side side>
Value find(const Call& call) {
  const std::string_view needle = call[0].text().view();
  const std::optional<Text> part = window(call);
  const Text text = call.text();
  const size_t found = part ? search<side>(part->view(), needle) : kNowhere;
  if (found == kNowhere) return -1;
  return unicode::length(text.view().substr(0, part->view().data() - text.view().data() + found));
}

template <Side side>
Value index(const Call& call) {
  Value position = find<side>(call);
  if (position.index() < 0) throw Error("the string does not hold {}", quote(call[0].text().view()));
  return position;
}

Value count_parts(const Call& call) {
  const std::string_view needle = call[0].text().view();
  const std::optional<Text> part = window(call);
  if (!part) return 0;
  call.budget.spend_on_bytes(part->size());
  if (needle.empty()) return unicode::length(part->view()) + 1;
  size_t total = 0;
  for (size_t at = 0; (at = strings::find(part->view(), needle, at)) != kNowhere; at += needle.size()) ++total;
  call.budget.spend(total);
  return total;
}

template <Side side>
bool is_affix(std::string_view text, std::string_view affix) {
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value has_affix(const Call& call) {
  const std::optional<Text> part = window(call);
  const Sequence* choices = call[0].if_sequence();
  for (const Value& affix : choices != nullptr && choices->is_tuple() ? choices->items() : std::span(&call[0], 1)) {
    call.budget.spend_on_bytes(affix.text().size());
    if (part && is_affix<side>(part->view(), affix.text().view())) return true;
  }
  return false;
}

template <Side side>
Value remove_affix(const Call& call) {
  const Text& text = call.subject.text();
  const size_t size = is_affix<side>(text.view(), call[0].text().view()) ? call[0].text().size() : 0;
  return side == Side::left ? text.part(size, text.size()) : text.part(0, text.size() - size);
}

template <Side side>
Value partition(const Call& call) {
  const Text text = call.text();
  const Text& separator = call[0].text();
  if (separator.empty()) throw Error("cannot split at an empty separator");
  const size_t found = search<side>(text.view(), separator.view());
  const size_t begin = found != kNowhere ? found : side == Side::left ? text.size() : 0;
  const size_t end = found != kNowhere ? found + separator.size() : begin;
  return make_tuple(call.budget, {text.part(0, begin), text.part(begin, end), text.part(end, text.size())});
}

template <Side side>
Value strip(const Call& call) {
  return strings::strip(call.budget, call.subject.text(), side, call.get(0));
}

template <Side side>
Value split(const Call& call) {
  return strings::split(call.budget, call.text(), call.get(0), call.get(1, -1).index(), side);
}

template <Side side>
Value pad(const Call& call) {
  return strings::pad(call.budget, call.text(), call[0].index(), side, call.get(1, Text::borrow(" ")).text());
}

template <Casing casing>
Value recased(const Call& call) {
  return strings::recase(call.budget, call.subject.text(), casing);
}

template <bool (*belongs)(char32_t), bool if_empty = false>
Value consists_of(const Call& call) {
  const Text& text = call.subject.text();
  for (const unicode::Character next : unicode::Characters(text.view())) {
    call.budget.spend(1);
    if (!belongs(next.code)) return false;
  }
  return if_empty || !text.empty();
}

bool is_ascii(char32_t code) { return code < 0x80; }

bool is_numeric(char32_t code) {
  constexpr char32_t kFirstIdeograph = 0x3400;  // some of these are numerals, and utf8proc does not say which
  if (code >= kFirstIdeograph && unicode::is_letter(code)) throw Error("'isnumeric' is not supported for this script");
  return unicode::is_alphanumeric(code) && !unicode::is_letter(code);
}

/// Markup escapes what is put into it.
Text inserted(const Call& call, const Value& value) {
  return call.subject.text().is_markup() ? strings::escape(call.budget, value.text()) : value.text();
}

Value join_with(const Call& call) {
  TextBuilder out(call.budget);
  Text separator;
  for (const Source next = iterate(call.budget, call[0]); const auto item = next();) {
    out.append(std::exchange(separator, call.subject.text()));
    out.append(inserted(call, *item));
  }
  return out.text().as_markup(call.subject.text().is_markup());
}

Value replaced(const Call& call) {
  return strings::replace(call.budget, call.text(), call[0].text(), inserted(call, call[1]), call.get(2, -1).index())
      .as_markup(call.subject.text().is_markup());
}

Value fill_with_zeros(const Call& call) {
  const Text text = call.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const Text digits =
      strings::pad(call.budget, text.part(sign, text.size()), call[0].index() - sign, Side::left, Text::borrow("0"));
  return text.part(0, sign).followed_by(call.budget, digits).as_markup(text.is_markup());
}

Value expand_tabs(const Call& call) {
  const Text& text = call.subject.text();
  const int64_t tab = call.get(0, 8).index();
  TextBuilder out(call.budget);
  int64_t column = 0;
  for (const unicode::Character next : unicode::Characters(text.view())) {
    call.budget.spend(1);
    if (next.code != '\t') {
      out.append(text.part(next.begin, next.end));
      column = next.code == '\n' || next.code == '\r' ? 0 : column + 1;
    } else if (tab > 0) {
      out.repeat(Text::borrow(" ", text.marked(next.begin)), tab - column % tab);
      column = 0;
    }
  }
  return out.text().as_markup(text.is_markup());
}

Value format_map(const Call& call) {
  Arguments fields;
  for (const auto& [key, value] : call[0].dict().entries()) {
    call.budget.spend(1);
    if (key.if_text() != nullptr) fields.keywords.push_back({key.text(), value});
  }
  return format_with_braces(call.context, call.subject.text(), fields);
}

constexpr Builtin kMethods[] = {
    {"capitalize", "", recased<Casing::capitalized>},
    {"casefold", "", recased<Casing::folded>},
    {"center", "width fillchar", pad<Side::both>},
    {"count", "sub start end", count_parts},
    {"encode", "*", unsupported},
    {"endswith", "suffix start end", has_affix<Side::right>},
    {"expandtabs", "tabsize", expand_tabs},
    {"find", "sub start end", find<Side::left>},
    {"format", "*",
     [](const Call& call) -> Value { return format_with_braces(call.context, call.text(), call.arguments); }},
    {"format_map", "mapping", format_map},
    {"index", "sub start end", index<Side::left>},
    {"isalnum", "", consists_of<unicode::is_alphanumeric>},
    {"isalpha", "", consists_of<unicode::is_letter>},
    {"isascii", "", consists_of<is_ascii, true>},
    {"isdecimal", "", consists_of<unicode::is_decimal>},
    {"isdigit", "", consists_of<unicode::is_digit>},
    {"isidentifier", "*", unsupported},
    {"islower", "", [](const Call& call) -> Value { return strings::is_lower(call.budget, call.text()); }},
    {"isnumeric", "", consists_of<is_numeric>},
    {"isprintable", "", consists_of<unicode::is_printable, true>},
    {"isspace", "", consists_of<unicode::is_space>},
    {"istitle", "", [](const Call& call) -> Value { return strings::is_title(call.budget, call.text()); }},
    {"isupper", "", [](const Call& call) -> Value { return strings::is_upper(call.budget, call.text()); }},
    {"join", "iterable", join_with},
    {"ljust", "width fillchar", pad<Side::right>},
    {"lower", "", recased<Casing::lower>},
    {"lstrip", "chars", strip<Side::left>},
    {"maketrans", "*", unsupported},
    {"partition", "sep", partition<Side::left>},
    {"removeprefix", "prefix", remove_affix<Side::left>},
    {"removesuffix", "suffix", remove_affix<Side::right>},
    {"replace", "old new count", replaced},
    {"rfind", "sub start end", find<Side::right>},
    {"rindex", "sub start end", index<Side::right>},
    {"rjust", "width fillchar", pad<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"rsplit", "sep maxsplit", split<Side::right>},
    {"rstrip", "chars", strip<Side::right>},
    {"split", "sep maxsplit", split<Side::left>},
    {"splitlines", "keepends",
     [](const Call& call) -> Value { return strings::split_lines(call.budget, call.text(), call.flag(0)); }},
    {"startswith", "prefix start end", has_affix<Side::left>},
    {"strip", "chars", strip<Side::both>},
    {"swapcase", "", recased<Casing::swapped>},
    {"title", "", recased<Casing::title>},
    {"translate", "*", unsupported},
    {"upper", "", recased<Casing::upper>},
    {"zfill", "width", fill_with_zeros},
};

}  // namespace

std::span<const Builtin> text_methods() { return kMethods; }

}  // namespace infer::jinja
