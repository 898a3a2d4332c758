#include "jinja/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "jinja/unicode.h"

namespace infer::jinja::numbers {
namespace {

/// Sums and negations of integers below this cannot overflow.
constexpr Integer kBound = Integer{1} << 126;
constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
constexpr int kLongestFloat = 330;  // digits before the point, a sign and an exponent

[[noreturn]] void too_large() { throw Error("integers of more than 126 bits are not supported"); }

Integer magnitude(Integer number) { return number < 0 ? -number : number; }

Integer checked(Integer number) {
  if (magnitude(number) >= kBound) too_large();
  return number;
}

Integer product(Integer left, Integer right) {
  if (right != 0 && magnitude(left) > kBound / magnitude(right)) too_large();
  return checked(left * right);
}

Integer power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = product(result, base);
    if (exponent > 1) base = product(base, base);
  }
  return result;
}

/// The remainder takes the sign of the divisor.
Integer modulo(Integer left, Integer right) {
  const Integer rest = left % right;
  return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

double modulo(double left, double right) {
  const double rest = std::fmod(left, right);
  if (rest == 0) return std::copysign(0.0, right);
  return (rest < 0) != (right < 0) ? rest + right : rest;
}

double floor_divide(double left, double right) {
  const double rest = std::fmod(left, right);
  const double whole = std::round((left - rest) / right) - (rest != 0 && (rest < 0) != (right < 0) ? 1 : 0);
  return whole == 0 ? std::copysign(0.0, left / right) : whole;
}

double power(double base, double exponent) {
  const double result = std::pow(base, exponent);
  if (!std::isfinite(result) && std::isfinite(base) && std::isfinite(exponent)) {
    throw Error("{} to the power of {} is not a finite real number", base, exponent);
  }
  return result;
}

/// The text in lower case, without the white space around it or a plus sign. Empty if it cannot be a number.
std::string normalized(std::string_view text) {
  std::string result;
  bool ended = false;
  for (const unicode::Character next : unicode::Characters(text)) {
    if (unicode::is_space(next.code)) {
      ended = !result.empty();
      continue;
    }
    if (next.code >= 0x80 && unicode::is_decimal(next.code)) throw Error("numbers in other scripts are not supported");
    if (ended || next.code >= 0x80) return {};
    result += static_cast<char>(next.code >= 'A' && next.code <= 'Z' ? next.code + ('a' - 'A') : next.code);
  }
  return result.starts_with('+') && !result.starts_with("+-") ? result.substr(1) : result;
}

/// Removes the underscores, or returns false if one does not stand between two digits.
bool remove_underscores(std::string& text, int64_t base) {
  const auto is_digit = [&](size_t i) { return i < text.size() && kDigits.find(text[i]) < static_cast<size_t>(base); };
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '_' && !(is_digit(i - 1) && is_digit(i + 1))) return false;
  }
  std::erase(text, '_');
  return true;
}

}  // namespace

Value compute(Arithmetic operation, const Value& left, const Value& right) {
  const double x = left.number();
  const double y = right.number();
  if (y == 0 && operation >= Arithmetic::divide && operation <= Arithmetic::modulo) throw Error("division by zero");
  const bool whole = left.is_integer() && right.is_integer();
  const Integer i = whole ? left.integer() : 0;
  const Integer j = whole ? right.integer() : 0;
  switch (operation) {
    case Arithmetic::add: return whole ? Value(checked(i + j)) : Value(x + y);
    case Arithmetic::subtract: return whole ? Value(checked(i - j)) : Value(x - y);
    case Arithmetic::multiply: return whole ? Value(product(i, j)) : Value(x * y);
    case Arithmetic::divide: return x / y;
    case Arithmetic::floor_divide: return whole ? Value((i - modulo(i, j)) / j) : Value(floor_divide(x, y));
    case Arithmetic::modulo: return whole ? Value(modulo(i, j)) : Value(modulo(x, y));
    case Arithmetic::power: break;
  }
  return whole && j >= 0 ? Value(power(i, j)) : Value(power(x, y));
}

Integer truncate(double number) {
  if (!std::isfinite(number)) throw Error("cannot turn {} into an integer", number);
  if (std::abs(number) >= static_cast<double>(kBound)) too_large();
  return static_cast<Integer>(number);
}

Value round(const Value& number, int64_t digits) {
  if (number.is_integer() && digits >= 0) return number.integer();
  const double real = number.number();
  if (!std::isfinite(real) || digits > kLongestFloat) return real;
  if (digits >= 0) return *parse_float(to_string(real, 'f', static_cast<int>(digits)));

  const Integer unit = power(Integer{10}, Integer{-digits});
  const Integer whole = magnitude(number.is_integer() ? number.integer() : truncate(real));
  const bool past_half = 2 * (whole % unit) > unit;
  const bool at_half = 2 * (whole % unit) == unit;
  const bool up = past_half || (at_half && (real != std::trunc(real) || whole / unit % 2 == 1));
  const Integer rounded = product(whole / unit + (up ? 1 : 0), unit);
  if (number.is_integer()) return real < 0 ? -rounded : rounded;
  return std::copysign(static_cast<double>(rounded), real);
}

std::optional<Integer> parse_integer(std::string_view text, int64_t base) {
  std::string digits = normalized(text);
  const bool negative = digits.starts_with('-');
  if (negative) digits.erase(0, 1);
  const int prefixed = digits.starts_with("0x") ? 16 : digits.starts_with("0o") ? 8 : digits.starts_with("0b") ? 2 : 0;
  if (prefixed != 0 && (base == 0 || base == prefixed) && digits.size() > 2) {
    base = prefixed;
    digits.replace(0, 2, "0");
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36 || digits.empty() || !remove_underscores(digits, base)) return std::nullopt;
  if (digits.find_first_not_of(kDigits.substr(0, base)) != std::string::npos) return std::nullopt;
  Integer number = 0;
  for (const char digit : digits) number = checked(product(number, base) + kDigits.find(digit));
  return negative ? -number : number;
}

std::optional<double> parse_float(std::string_view text) {
  std::string digits = normalized(text);
  if (digits.empty() || digits.ends_with(')') || !remove_underscores(digits, 10)) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (end != digits.data() + digits.size()) return std::nullopt;
  // Out of range, from_chars does not say whether the number is infinite or zero.
  return error == std::errc{} ? number : std::strtod(digits.c_str(), nullptr);
}

std::string to_string(Integer number, int base) {
  std::string text;
  for (Integer rest = magnitude(number); rest > 0 || text.empty(); rest /= base) text += kDigits[rest % base];
  if (number < 0) text += '-';
  return {text.rbegin(), text.rend()};
}

std::string to_string(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = str("{}", number);  // fmt turns to exponents where Python does
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

std::string to_string(double number, char conversion, int precision) {
  using enum std::chars_format;
  const auto format = conversion == 'f' ? fixed : conversion == 'e' ? scientific : general;
  std::string text(kLongestFloat + precision, '\0');
  text.resize(std::to_chars(text.data(), text.data() + text.size(), number, format, precision).ptr - text.data());
  return text;
}

}  // namespace infer::jinja::numbers
