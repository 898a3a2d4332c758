#include "jinja/formatting.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/format_field.h"
#include "jinja/numbers.h"
#include "jinja/printing.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

/// Reads a format string from left to right.
class Reader {
 public:
  explicit Reader(Text text) : rest_(std::move(text)) {}

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_.view(); }

  Text take(size_t bytes) {
    bytes = std::min(bytes, rest_.size());
    return std::exchange(rest_, rest_.part(bytes, rest_.size())).part(0, bytes);
  }

  Text take_until(std::string_view stops) { return take(rest().find_first_of(stops)); }

  /// The next character if it is among `choices`, else zero.
  char accept(std::string_view choices) {
    return !done() && choices.find(rest()[0]) != std::string_view::npos ? take(1).view()[0] : '\0';
  }

  void expect(std::string_view closer) {
    if (accept(closer) == 0) throw Error("a format string lacks a '{}'", closer);
  }

  std::optional<int64_t> number() {
    const auto parsed = numbers::parse_integer(take(rest().find_first_not_of("0123456789")).view(), 10);
    return parsed ? std::optional(Value(*parsed).index()) : std::nullopt;
  }

 private:
  Text rest_;
};

/// `conversion` is s, r or a.
Text convert(Budget& budget, const Value& value, char conversion) {
  return conversion == 's' ? to_text(budget, value) : to_repr(budget, value, conversion == 'a');
}

class PercentFormatter {
 public:
  PercentFormatter(Budget& budget, const Text& pattern, const Value& values)
      : budget_(budget), reader_(pattern), values_(values), unused_(&values, 1) {
    if (is_tuple()) unused_ = values.if_sequence()->items();
  }

  Text format() {
    TextBuilder out(budget_);
    while (true) {
      out.append(reader_.take_until("%"));
      if (reader_.accept("%") == 0) break;
      out.append(reader_.rest().starts_with('%') ? reader_.take(1) : field());
    }
    // Python lets whatever could be subscripted by a name go unused.
    const bool may_be_mapping = values_.is_undefined() || (values_.depth() > 0 && !is_tuple());
    if (!unused_.empty() && !may_be_mapping) throw Error("too many values for a format string");
    return out.text();
  }

 private:
  bool is_tuple() const { return values_.if_sequence() != nullptr && values_.if_sequence()->is_tuple(); }

  const Value& next() {
    if (unused_.empty()) throw Error("too few values for a format string");
    return std::exchange(unused_, unused_.subspan(1)).front();
  }

  void select_by_name() {
    const Text name = reader_.take_until(")");
    reader_.expect(")");
    const Value* value = values_.dict().find(name);
    if (value == nullptr) throw Error("a format string needs the key {}", quote(name.view()));
    unused_ = {value, 1};
  }

  int64_t count() { return reader_.accept("*") != 0 ? next().index() : reader_.number().value_or(0); }

  Text field() {
    if (reader_.accept("(") != 0) select_by_name();
    const Text flags = reader_.take(reader_.rest().find_first_not_of("-+ #0"));
    const auto has = [&](char flag) { return flags.view().find(flag) != std::string_view::npos; };
    const int64_t width = count();
    FieldFormat format{.align = has('-') || width < 0 ? '<' : '>', .width = std::abs(width)};
    if (reader_.accept(".") != 0) format.precision = std::max<int64_t>(count(), 0);
    reader_.accept("hlL");
    const char type = reader_.accept("sracdiuoxXeEfFgG");
    if (type == 0) throw Error("a format string has no conversion at {}", quote(reader_.rest()));

    Value value = next();
    if (type == 's' || type == 'r' || type == 'a') return format_field(budget_, convert(budget_, value, type), format);
    if (type == 'c' && value.if_text() != nullptr && unicode::length(value.text().view()) == 1) {
      return format_field(budget_, value, format);
    }
    format.type = type == 'i' || type == 'u' ? 'd' : type;
    format.sign = has('+') ? '+' : has(' ') ? ' ' : '\0';
    format.alternate = has('#');
    if (has('0') && format.align == '>' && type != 'c') {
      format.fill = Text::borrow("0");
      format.align = '=';
    }
    if (format.type == 'd' && value.is_float()) value = numbers::truncate(value.number());
    return format_field(budget_, value, format);
  }

  Budget& budget_;
  Reader reader_;
  const Value& values_;
  std::span<const Value> unused_;
};

FieldFormat parse_specification(const Text& text, const Value& value) {
  constexpr std::string_view kAlignments = "<>^=";
  Reader reader(text);
  FieldFormat format;
  const size_t second = unicode::offset_of(text.view(), 1);
  if (second < text.size() && kAlignments.find(text.view()[second]) != std::string_view::npos) {
    format.fill = reader.take(second);
  }
  format.align = reader.accept(kAlignments);
  format.sign = reader.accept("+- ");
  format.alternate = reader.accept("#") != 0;
  if (!format.fill && reader.accept("0") != 0) {
    format.fill = Text::borrow("0");
    if (format.align == 0 && value.is_number()) format.align = '=';
  }
  format.width = reader.number().value_or(0);
  format.grouping = reader.accept(",_");
  if (reader.accept(".") != 0) format.precision = reader.number();
  format.type = reader.accept("sbcdoxXeEfFgG%");
  const bool as_integer = value.is_integer() && format.type_is_among("dboxXc");
  if (!reader.done() || (as_integer && format.precision)) {
    throw Error("the format {} is not supported for {}", quote(text.view()), value.type_name());
  }
  return format;
}

class BraceFormatter {
 public:
  BraceFormatter(Context& context, const Arguments& arguments) : context_(context), arguments_(arguments) {}

  /// Reads to the end or, in a field's specification, to the brace that closes the field.
  Text expand(Reader& reader, bool in_field) {
    const Budget::Level level(context_.budget);
    TextBuilder out(context_.budget);
    while (true) {
      out.append(reader.take_until("{}"));
      if (reader.done() || (in_field && reader.rest().starts_with('}'))) return out.text();
      if (reader.rest().starts_with("{{") || reader.rest().starts_with("}}")) {
        out.append(reader.take(2).part(0, 1));
      } else {
        reader.expect("{");
        out.append(field(reader));
      }
    }
  }

 private:
  Value argument(const Text& name) {
    const auto number = name.empty() ? Integer{automatic_++} : numbers::parse_integer(name.view(), 10);
    if (number && *number >= 0 && *number < arguments_.positional.size()) return arguments_.positional[*number];
    context_.budget.spend(arguments_.keywords.size());
    if (const Value* value = arguments_.keyword(name.view())) return *value;
    throw Error("a format string has no value for the field {}", quote(name.view()));
  }

  Text field(Reader& reader) {
    Value value = argument(reader.take_until(".[!:}"));
    while (const char opener = reader.accept(".[")) {
      const Text key = reader.take_until(opener == '.' ? ".[!:}" : "]");
      if (opener == '[') reader.expect("]");
      value = opener == '.' ? get_attribute(context_, value, key) : get_item(context_, value, index_or_name(key));
    }
    if (reader.accept("!") != 0) {
      const char conversion = reader.accept("sra");
      if (conversion == 0) throw Error("a format string has no conversion at {}", quote(reader.rest()));
      value = convert(context_.budget, value, conversion);
    }
    const Text specification = reader.accept(":") != 0 ? expand(reader, true) : Text();
    reader.expect("}");
    if (specification.empty()) return to_text(context_.budget, value);
    return format_field(context_.budget, value, parse_specification(specification, value));
  }

  Context& context_;
  const Arguments& arguments_;
  size_t automatic_ = 0;
};

void check_pattern(Budget& budget, const Text& pattern) {
  if (pattern.is_markup()) throw Error("formatting a string marked by 'safe' or 'escape' is not supported");
  budget.spend(pattern.size());
}

}  // namespace

Text format_with_percent(Budget& budget, const Text& pattern, const Value& values) {
  check_pattern(budget, pattern);
  return PercentFormatter(budget, pattern, values).format();
}

Text format_with_braces(Context& context, const Text& pattern, const Arguments& arguments) {
  check_pattern(context.budget, pattern);
  Reader reader(pattern);
  return BraceFormatter(context, arguments).expand(reader, false);
}

}  // namespace infer::jinja
