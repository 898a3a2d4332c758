// One value laid out in a field of a format string.
#pragma once

#include "jinja/value.h"

namespace infer::jinja {

/// The parts of Python's format specification. A zero stands for a part that is not given.
struct FieldFormat {
  std::optional<Text> fill;
  char align = 0;  ///< one of < > ^ =
  char sign = 0;   ///< one of + - and space
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;  ///< a comma or an underscore
  std::optional<int64_t> precision;
  char type = 0;

  /// Also true if there is no type.
  bool type_is_among(std::string_view types) const { return type == 0 || types.find(type) != types.npos; }
};

/// `value` is a string or a number.
Text format_field(Budget& budget, const Value& value, const FieldFormat& format);

}  // namespace infer::jinja
