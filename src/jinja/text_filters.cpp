// The filters that work on strings.
#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/formatting.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"
#include "jinja/unicode.h"
#include "jinja/word_wrap.h"

namespace infer::jinja {
namespace {

using strings::Casing;
using strings::Side;

template <Casing casing>
Value recase(const Call& call) {
  return strings::recase(call.budget, call.text(), casing);
}

Value center(const Call& call) { return strings::pad(call.budget, call.text(), call.get(0, 80).index(), Side::both); }
Value escape(const Call& call) { return strings::escape(call.budget, call.text()); }
Value force_escape(const Call& call) { return strings::escape(call.budget, call.text().as_markup(false)); }
Value safe(const Call& call) { return to_text(call.budget, call.subject).as_markup(); }
Value string(const Call& call) { return to_text(call.budget, call.subject); }
Value trim(const Call& call) {
  return strings::strip(call.budget, to_text(call.budget, call.subject), Side::both, call.get(0));
}

Value replace(const Call& call) {
  const int64_t limit = call.get(2).is_none() ? -1 : call[2].index();
  return strings::replace(call.budget, call.text(), to_text(call.budget, call[0]), to_text(call.budget, call[1]),
                          limit);
}

Value format(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  if (!positional.empty() && !keywords.empty()) throw Error("'format' takes positional or named values, not both");
  auto tuple = new_sequence(call.budget, Sequence::Kind::tuple);
  for (const Value& value : positional) tuple->add(value);
  auto dict = new_dict(call.budget);
  for (const auto& [name, value] : keywords) dict->set(name, value);
  return format_with_percent(call.budget, call.text(), keywords.empty() ? Value(tuple) : Value(dict));
}

/// A string stands for itself, and a number for that many spaces.
Text indentation(Budget& budget, const Value& width) {
  return width.if_text() != nullptr ? width.text()
                                    : operate(budget, Operator::multiply, Text::borrow(" "), width).text();
}

Value indent(const Call& call) {
  const Text& text = call.subject.text();
  const Text margin = indentation(call.budget, call.get(0, 4));
  const auto lines = strings::split_lines(call.budget, text.followed_by(call.budget, Text::borrow("\n")), false);
  TextBuilder out(call.budget);
  for (size_t i = 0; i < lines->size(); ++i) {
    const Text& line = lines->items()[i].text();
    if (i > 0) out.append("\n");
    if (i == 0 ? call.flag(1) : !line.empty() || call.flag(2)) out.append(margin);
    out.append(line);
  }
  return out.text().as_markup(text.is_markup());
}

Value truncate(const Call& call) {
  const Value ending = call.get(2, Text::borrow("..."));
  const int64_t length = call.get(0, 255).index();
  const int64_t leeway = call.get(3).is_none() ? 5 : call[3].index();
  const int64_t room = length - static_cast<int64_t>(unicode::length(ending.text().view()));
  if (room < 0 || leeway < 0) throw Error("'truncate' needs room for its ending, and a leeway that is not negative");
  if (static_cast<int64_t>(length_of(call.budget, call.subject)) <= length + leeway) return call.subject;
  const Text& text = call.subject.text();
  Text kept = text.part(0, unicode::offset_of(text.view(), room));
  if (!call.flag(1)) kept = kept.part(0, kept.view().rfind(' '));
  return operate(call.budget, Operator::add, kept, ending);
}

Value count_words(const Call& call) {
  const Text text = call.text();
  call.budget.spend(text.size());
  size_t words = 0;
  bool in_word = false;
  for (const unicode::Character next : unicode::Characters(text.view())) {
    if (!std::exchange(in_word, unicode::is_word(next.code)) && in_word) ++words;
  }
  return words;
}

Value wrap_words(const Call& call) {
  if (!call.get(3, true).is_bool()) throw Error("'break_on_hyphens' must be true or false");
  const Wrapping wrapping{call.get(0, 79).index(), call.get(1, true).is_true(), call.get(3, true).is_true()};
  return word_wrap(call.budget, call.subject.text(), wrapping,
                   call.get(2).is_none() ? Text::borrow("\n") : call[2].text());
}

void append_for_url(TextBuilder& out, const Value& value, bool in_query) {
  const Text text = to_text(out.budget(), value);
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text.view()[i]);
    const bool plain = byte < 0x80 && (unicode::is_word(byte) || byte == '.' || byte == '-' || byte == '~');
    if (plain || (byte == '/' && !in_query)) {
      out.append(text.part(i, i + 1));
    } else {
      out.append(byte == ' ' && in_query ? "+" : str("%{:02X}", byte), text.marked(i));
    }
  }
}

Value encode_for_url(const Call& call) {
  TextBuilder out(call.budget);
  if (call.subject.if_text() != nullptr || !is_iterable(call.subject)) {
    append_for_url(out, call.subject, false);
    return out.text();
  }
  for (const Source next = iterate_pairs(call.budget, call.subject); const auto pair = next();) {
    if (!out.text().empty()) out.append("&");
    append_for_url(out, pair->if_sequence()->items()[0], true);
    out.append("=");
    append_for_url(out, pair->if_sequence()->items()[1], true);
  }
  return out.text();
}

Value xml_attributes(const Call& call) {
  TextBuilder out(call.budget);
  for (const auto& [key, value] : call.subject.dict().entries()) {
    call.budget.spend(1);
    if (value.is_none() || value.is_undefined()) continue;
    if (key.text().view().find_first_of(" \t\n\r\f\v/>=") != std::string_view::npos) {
      throw Error("{} cannot name an XML attribute", quote(key.text().view()));
    }
    if (!out.text().empty() || call.get(0, true).is_true()) out.append(" ");
    out.append(strings::escape(call.budget, key.text()));
    out.append("=\"");
    out.append(strings::escape(call.budget, to_text(call.budget, value)));
    out.append("\"");
  }
  return out.text();
}

/// This is transformers' filter. Unlike Jinja's, it neither sorts keys nor escapes HTML.
Value json(const Call& call) {
  JsonStyle style{.ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (!call.get(1).is_none()) style.indent = indentation(call.budget, call[1]);
  style.after_item = Text::borrow(style.indent ? "," : ", ");
  style.after_key = Text::borrow(": ");
  if (!call.get(2).is_none()) {
    const auto separators = unpack(call.budget, call[2], 2);
    style.after_item = separators->items()[0].text();
    style.after_key = separators->items()[1].text();
  }
  return to_json(call.budget, call.subject, style);
}

constexpr Builtin kTextFilters[] = {
    {"capitalize", "", recase<Casing::capitalized>},
    {"center", "width", center},
    {"e", "", escape},
    {"escape", "", escape},
    {"forceescape", "", force_escape},
    {"format", "*", format},
    {"indent", "width first blank", indent},
    {"lower", "", recase<Casing::lower>},
    {"pprint", "*", unsupported},
    {"replace", "old new count", replace},
    {"safe", "", safe},
    {"string", "", string},
    {"striptags", "*", unsupported},
    {"title", "", recase<Casing::words>},
    {"tojson", "ensure_ascii indent separators sort_keys", json},
    {"trim", "chars", trim},
    {"truncate", "length killwords end leeway", truncate},
    {"upper", "", recase<Casing::upper>},
    {"urlencode", "", encode_for_url},
    {"urlize", "*", unsupported},
    {"wordcount", "", count_words},
    {"wordwrap", "width break_long_words wrapstring break_on_hyphens", wrap_words},
    {"xmlattr", "autospace", xml_attributes},
};

}  // namespace

std::span<const Builtin> text_filters() { return kTextFilters; }

}  // namespace infer::jinja
