#include "jinja/printing.h"

#include <cmath>

#include "base/error.h"
#include "jinja/numbers.h"
#include "jinja/objects.h"
#include "jinja/operators.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

/// Writes `text` between quotes. `escape` gives the spelling of a character, or "" if it stands for itself.
template <class Escape>
void write_quoted(TextBuilder& out, const Text& text, std::string_view quote_mark, const Escape& escape) {
  out.append(quote_mark);
  size_t written = 0;
  for (const unicode::Character next : unicode::Characters(text.view())) {
    const std::string escaped = escape(static_cast<uint32_t>(next.code));
    if (escaped.empty()) continue;
    out.append(text.part(written, next.begin));
    out.append(escaped, text.marked(next.begin));
    written = next.end;
  }
  out.append(text.part(written, text.size()));
  out.append(quote_mark);
}

/// The escapes that Python and JSON share.
std::string short_escape(uint32_t code, char quote_mark) {
  if (code == '\\' || code == static_cast<uint32_t>(quote_mark)) return {'\\', static_cast<char>(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

std::string number_text(const Value& number) {
  return number.is_float() ? numbers::to_string(number.number()) : numbers::to_string(number.integer());
}

class ReprWriter {
 public:
  ReprWriter(TextBuilder& out, bool ascii) : out_(out), ascii_(ascii) {}

  void write(const Value& value) {
    const Budget::Level level(out_.budget());
    if (value.is_undefined()) return out_.append("Undefined");
    if (value.is_none()) return out_.append("None");
    if (value.is_bool()) return out_.append(value.is_true() ? "True" : "False");
    if (value.is_number()) return out_.append(number_text(value));
    if (const Text* text = value.if_text()) return write_text(*text);
    if (const Dict* dict = value.if_dict()) return write_dict(*dict);
    const Sequence* sequence = value.if_sequence();
    if (sequence != nullptr && sequence->kind() != Sequence::Kind::range) {
      return write_sequence(*sequence, value.type_name());
    }
    const auto* names = object_as<Namespace>(value);
    if (names == nullptr) throw Error("printing a {} is not supported", value.type_name());
    out_.append("<Namespace ");
    write_dict(names->members());
    out_.append(">");
  }

 private:
  void write_text(const Text& text) {
    const auto has = [&](char character) { return text.view().find(character) != std::string_view::npos; };
    const std::string_view quote_mark = has('\'') && !has('"') ? "\"" : "'";
    if (text.is_markup()) out_.append("Markup(");
    write_quoted(out_, text, quote_mark, [&](uint32_t code) {
      std::string escaped = short_escape(code, quote_mark[0]);
      if (!escaped.empty() || (unicode::is_printable(code) && (code < 0x80 || !ascii_))) return escaped;
      return code < 0x100 ? str("\\x{:02x}", code) : code < 0x10000 ? str("\\u{:04x}", code) : str("\\U{:08x}", code);
    });
    if (text.is_markup()) out_.append(")");
  }

  void write_sequence(const Sequence& sequence, std::string_view type_name) {
    if (sequence.is_view()) out_.append(str("{}(", type_name));
    out_.append(sequence.is_tuple() ? "(" : "[");
    std::string_view separator;
    for (const Value& item : sequence.items()) {
      out_.append(std::exchange(separator, ", "));
      write(item);
    }
    out_.append(!sequence.is_tuple() ? "]" : sequence.size() == 1 ? ",)" : ")");
    if (sequence.is_view()) out_.append(")");
  }

  void write_dict(const Dict& dict) {
    out_.append("{");
    std::string_view separator;
    for (const auto& [key, value] : dict.entries()) {
      out_.append(std::exchange(separator, ", "));
      write(key);
      out_.append(": ");
      write(value);
    }
    out_.append("}");
  }

  TextBuilder& out_;
  bool ascii_;
};

class JsonWriter {
 public:
  JsonWriter(TextBuilder& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    const Budget::Level level(out_.budget());
    if (const Text* text = value.if_text()) return write_text(*text);
    if (const Dict* dict = value.if_dict()) return write_dict(*dict);
    const Sequence* sequence = value.if_sequence();
    if (sequence == nullptr || !(sequence->is_list() || sequence->is_tuple())) return out_.append(scalar(value));
    write_container("[", sequence->size(), "]", [&](size_t i) { write(sequence->items()[i]); });
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is_bool()) return value.is_true() ? "true" : "false";
    if (!value.is_number()) throw Error("a {} cannot be written as JSON", value.defined().type_name());
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return number_text(value);
  }

  void write_text(const Text& text) {
    write_quoted(out_, text, "\"", [&](uint32_t code) {
      std::string escaped = code == '\b' ? "\\b" : code == '\f' ? "\\f" : short_escape(code, '"');
      if (!escaped.empty() || (code >= ' ' && (code <= '~' || !style_.ascii))) return escaped;
      if (code < 0x10000) return str("\\u{:04x}", code);
      return str("\\u{:04x}\\u{:04x}", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    });
  }

  void write_dict(const Dict& dict) {
    std::vector<size_t> order;
    if (style_.sort_keys) order = sorted_order(out_.budget(), dict.view(Sequence::Kind::keys).if_sequence()->items());
    write_container("{", dict.size(), "}", [&](size_t i) {
      const auto& [key, value] = dict.entries()[style_.sort_keys ? order[i] : i];
      write_text(key.if_text() != nullptr ? key.text() : Text::copy(out_.budget(), scalar(key)));
      out_.append(style_.after_key);
      write(value);
    });
  }

  template <class WriteItem>
  void write_container(std::string_view open, size_t size, std::string_view close, const WriteItem& write_item) {
    out_.append(open);
    ++depth_;
    for (size_t i = 0; i < size; ++i) {
      if (i > 0) out_.append(style_.after_item);
      start_line();
      write_item(i);
    }
    --depth_;
    if (size > 0) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.repeat(*style_.indent, depth_);
  }

  TextBuilder& out_;
  const JsonStyle& style_;
  size_t depth_ = 0;
};

}  // namespace

Text to_text(Budget& budget, const Value& value) {
  if (const Text* text = value.if_text()) return *text;
  return value.is_undefined() ? Text() : to_repr(budget, value);
}

Text to_repr(Budget& budget, const Value& value, bool ascii) {
  TextBuilder out(budget);
  ReprWriter(out, ascii).write(value);
  return out.text();
}

Text to_json(Budget& budget, const Value& value, const JsonStyle& style) {
  TextBuilder out(budget);
  JsonWriter(out, style).write(value);
  return out.text();
}

}  // namespace infer::jinja
