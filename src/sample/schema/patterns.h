// The texts that a JSON Schema's patterns, formats and numeric bounds allow.
#pragma once

#include <optional>

#include "base/json.h"
#include "sample/schema/regular.h"

namespace infer::grammar {

/// Those in which an ECMAScript pattern is found. Throws an Error for what is malformed, or not regular.
Regular::Term containing(std::string_view pattern, Regular& regular);

/// Nothing if the format is not known.
std::optional<Regular::Term> of_format(std::string_view format, Regular& regular);
/// Zod defines these formats by the pattern that it writes beside them.
bool is_spelled_out_by_zod(std::string_view format);

struct Bound {
  const Json* number;
  bool is_upper;
  bool is_exclusive;
};

/// JSON numbers, whose whole part fits in 64 bits.
Regular::Term numbers_within(const std::vector<Bound>& bounds, bool only_integers, Regular& regular);

}  // namespace infer::grammar
