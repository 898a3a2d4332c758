// Python's arithmetic, and its numbers to and from text.
#pragma once

#include <string>

#include "jinja/value.h"

namespace infer::jinja::numbers {

enum class Arithmetic { add, subtract, multiply, divide, floor_divide, modulo, power };

/// Integers give an integer where Python's do.
Value compute(Arithmetic operation, const Value& left, const Value& right);

/// Towards zero.
Integer truncate(double number);

/// To `digits` places after the point, or before it if negative. Ties go to the even neighbour.
Value round(const Value& number, int64_t digits);

/// As int() and float(); nothing if the text is not a number. With base 0, a prefix such as 0x gives the base.
std::optional<Integer> parse_integer(std::string_view text, int64_t base);
std::optional<double> parse_float(std::string_view text);

std::string to_string(Integer number, int base = 10);

/// The shortest text that reads back as the same number: 0.1, 1.0, 1e-05, 1e+16.
std::string to_string(double number);

/// As printf with the conversion e, f or g.
std::string to_string(double number, char conversion, int precision);

}  // namespace infer::jinja::numbers
