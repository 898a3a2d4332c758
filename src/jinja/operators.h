// The binary operators on values of any type.
#pragma once

#include "jinja/value.h"

namespace infer::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  in,
  not_in,
};

/// As written in a template, in the order above.
inline constexpr std::string_view kOperatorSpellings[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                                          "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};

Value operate(Budget& budget, Operator operation, const Value& left, const Value& right);

bool equal(Budget& budget, const Value& left, const Value& right);
bool less(Budget& budget, const Value& left, const Value& right);

/// The positions of `keys` in sorted order. Equal keys keep their order, also when descending.
std::vector<size_t> sorted_order(Budget& budget, std::span<const Value> keys, bool descending = false);

}  // namespace infer::jinja
