// Integers from JSON that may be damaged. The library's own conversion casts any number, however large.
#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>
#include <utility>

#include "base/json.h"

namespace infer {

/// Caught with the library's own errors for a value of the wrong type.
struct NotWhole : Json::exception {
  explicit NotWhole(const Json& value)
      : Json::exception(0, ("[json.exception] " + dump_json(value) + " is not a whole number in range").c_str()) {}
};

/// 2.0 counts as whole.
template <class Integer>
Integer whole_number(const Json& value) {
  using Limits = std::numeric_limits<Integer>;
  bool fits = true;
  if (value.is_number_unsigned()) {
    fits = std::in_range<Integer>(value.get<uint64_t>());
  } else if (value.is_number_integer()) {
    fits = std::in_range<Integer>(value.get<int64_t>());
  } else {
    const auto number = value.get<double>();
    fits = std::trunc(number) == number && number >= Limits::min() && number < std::ldexp(1.0, Limits::digits);
  }
  if (!fits) throw NotWhole(value);
  return value.get<Integer>();
}

}  // namespace infer
