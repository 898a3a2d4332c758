#include "jinja/format_field.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/utf8.h"
#include "jinja/numbers.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

constexpr int64_t kLargestPrecision = 2000;

bool is_one_of(char character, std::string_view choices) { return choices.find(character) != std::string_view::npos; }

[[noreturn]] void refuse(const Value& value, const FieldFormat& format) {
  throw Error("this format{} is not supported for {}", format.type != 0 ? " " + quote({&format.type, 1}) : "",
              value.type_name());
}

/// `prefix` is a number's sign and base, which the alignment `=` keeps in front of the fill.
Text align(Budget& budget, std::string_view prefix, const Text& body, const FieldFormat& format, char usual) {
  const char side = format.align != 0 ? format.align : usual;
  const Text fill = format.fill.value_or(Text::borrow(" "));
  budget.spend_on_bytes(body.size());
  const auto length = static_cast<int64_t>(prefix.size() + unicode::length(body.view()));
  const int64_t missing = std::max<int64_t>(format.width - length, 0);
  const int64_t before = side == '<' ? 0 : side == '^' ? missing / 2 : missing;
  TextBuilder out(budget);
  if (side == '=') out.append(prefix);
  out.repeat(fill, before);
  if (side != '=') out.append(prefix);
  out.append(body);
  out.repeat(fill, missing - before);
  return out.text();
}

/// With a precision but no type: as `g`, but a whole number keeps ".0" and so turns to an exponent one digit sooner.
std::string untyped_float(double number, int precision) {
  std::string text = numbers::to_string(number, 'g', precision);
  if (text.find_first_of(".en") != std::string::npos) return text;
  if (static_cast<int>(text.size()) < precision) return text + ".0";
  text = numbers::to_string(number, 'e', std::max(precision - 1, 0));
  const size_t exponent = text.find('e');
  const size_t last = text.find_last_not_of('0', exponent - 1);
  return text.substr(0, last == std::string::npos ? 1 : text[last] == '.' ? last : last + 1) + text.substr(exponent);
}

std::string float_digits(const Value& value, const FieldFormat& format) {
  if (format.alternate || format.precision > kLargestPrecision) refuse(value, format);
  const double number = std::abs(value.number());
  const auto precision = static_cast<int>(format.precision.value_or(6));
  if (format.type == 0) return format.precision ? untyped_float(number, precision) : numbers::to_string(number);
  if (format.type == '%') return numbers::to_string(number * 100, 'f', precision) + "%";
  if (!is_one_of(format.type, "eEfFgG")) refuse(value, format);
  return numbers::to_string(number, static_cast<char>(format.type | 0x20), precision);
}

void group_digits(std::string& digits, size_t end, size_t group, char separator) {
  for (; end > group; end -= group) digits.insert(end - group, 1, separator);
}

Text format_number(Budget& budget, const Value& value, const FieldFormat& format) {
  const bool negative = value.number() < 0 || (value.number() == 0 && std::signbit(value.number()));
  std::string prefix = negative ? "-" : format.sign == '+' ? "+" : format.sign == ' ' ? " " : "";
  std::string digits;
  if (value.is_integer() && format.type_is_among("dboxX")) {
    const int base = format.type == 'b' ? 2 : format.type == 'o' ? 8 : is_one_of(format.type, "xX") ? 16 : 10;
    if (format.precision > kLargestPrecision || (format.grouping == ',' && base != 10)) refuse(value, format);
    digits = numbers::to_string(negative ? -value.integer() : value.integer(), base);
    digits.insert(0, std::max<int64_t>(format.precision.value_or(0) - std::ssize(digits), 0), '0');
    if (format.alternate && base != 10) prefix += {'0', format.type};
    if (format.grouping != 0) group_digits(digits, digits.size(), base == 10 ? 3 : 4, format.grouping);
  } else {
    digits = float_digits(value, format);
    const size_t whole = std::min(digits.find_first_not_of("0123456789"), digits.size());
    if (format.grouping != 0) group_digits(digits, whole, 3, format.grouping);
  }
  if (is_one_of(format.type, "XEFG")) {
    for (char& digit : digits) digit = static_cast<char>(digit >= 'a' ? digit - ('a' - 'A') : digit);
  }
  const bool zero_filled = format.align == '=' && format.fill && format.fill->view() == "0";
  if (zero_filled && format.grouping != 0) throw Error("grouping together with zero padding is not supported");
  return align(budget, prefix, Text::copy(budget, digits), format, '>');
}

}  // namespace

Text format_field(Budget& budget, const Value& value, const FieldFormat& format) {
  if (format.type == 'c') {
    const int64_t code = value.index();
    if (code < 0 || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) throw Error("{} is not a character", code);
    std::string character;
    utf8::append(character, static_cast<char32_t>(code));
    return align(budget, "", Text::copy(budget, character), format, '>');
  }
  if (value.is_number()) return format_number(budget, value, format);
  const Text& text = value.text();
  const bool numeric = format.sign != 0 || format.grouping != 0 || format.alternate || format.align == '=';
  if (numeric || !format.type_is_among("s")) refuse(value, format);
  const size_t end = format.precision ? unicode::offset_of(text.view(), *format.precision) : text.size();
  return align(budget, "", text.part(0, end), format, '<');
}

}  // namespace infer::jinja
