// The filters that work on numbers, or on a value of any type.
#include <cmath>

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/numbers.h"

namespace infer::jinja {
namespace {

using numbers::Arithmetic;

Value or_default(const Call& call) {
  const bool missing = call.subject.is_undefined() || (call.flag(1) && !call.subject.is_true());
  return missing ? call.get(0, Text()) : call.subject;
}

Value length(const Call& call) { return length_of(call.budget, call.subject); }

Value attribute(const Call& call) {
  return find_attribute(call.context, call.subject, call[0].text()).value_or(Undefined{call[0].text()});
}

Value absolute(const Call& call) {
  if (!call.subject.is_integer()) return std::abs(call.subject.number());
  const Integer number = call.subject.integer();
  return number < 0 ? -number : number;
}

std::optional<double> as_float(const Call& call) {
  if (call.subject.defined().is_number()) return call.subject.number();
  return call.subject.if_text() != nullptr ? numbers::parse_float(call.text().view()) : std::nullopt;
}

Value to_float(const Call& call) {
  const std::optional<double> number = as_float(call);
  return number ? Value(*number) : call.get(0, 0.0);
}

Value to_integer(const Call& call) {
  if (call.subject.is_integer()) return call.subject.integer();
  if (call.subject.if_text() != nullptr) {
    if (const auto number = numbers::parse_integer(call.text().view(), call.get(1, 10).index())) return *number;
  }
  const std::optional<double> number = as_float(call);
  return number && std::isfinite(*number) ? Value(numbers::truncate(*number)) : call.get(0, 0);
}

Value round(const Call& call) {
  const Value digits = call.get(0, 0);
  const Value method = call.get(1, Text::borrow("common"));
  const std::string_view name = method.text().view();
  if (name == "common") return numbers::round(call.subject, digits.index());
  if (name != "ceil" && name != "floor") throw Error("'round' knows the methods common, ceil and floor");
  const Value scale = numbers::compute(Arithmetic::power, 10, digits);
  const double scaled = numbers::compute(Arithmetic::multiply, call.subject, scale).number();
  const Integer whole = numbers::truncate(name == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return numbers::compute(Arithmetic::divide, whole, scale);
}

Value file_size(const Call& call) {
  const std::optional<double> bytes = as_float(call);
  if (!bytes) throw Error("'filesizeformat' needs a number");
  const double base = call.flag(0) ? 1024 : 1000;
  if (*bytes == 1) return Text::borrow("1 Byte");
  if (*bytes < base) return Text::copy(call.budget, numbers::to_string(numbers::truncate(*bytes)) + " Bytes");
  const std::string_view prefixes = call.flag(0) ? "KMGTPEZY" : "kMGTPEZY";
  size_t prefix = 0;
  double next_unit = base * base;
  for (; *bytes >= next_unit && prefix + 1 < prefixes.size(); ++prefix) next_unit *= base;
  return Text::copy(call.budget,
                    str("{:.1f} {}{}", base * *bytes / next_unit, prefixes[prefix], call.flag(0) ? "iB" : "B"));
}

constexpr Builtin kValueFilters[] = {
    {"abs", "", absolute},
    {"attr", "name", attribute},
    {"count", "", length},
    {"d", "default_value boolean", or_default},
    {"default", "default_value boolean", or_default},
    {"filesizeformat", "binary", file_size},
    {"float", "default", to_float},
    {"int", "default base", to_integer},
    {"length", "", length},
    {"round", "precision method", round},
};

}  // namespace

std::span<const Builtin> value_filters() { return kValueFilters; }

}  // namespace infer::jinja
