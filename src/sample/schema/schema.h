// From a JSON Schema to a grammar.
#pragma once

#include "base/json.h"
#include "sample/schema/notation.h"

namespace infer::grammar {

/// Every text that matches is valid: on one line, with a space after each colon and comma, and with properties in the
/// schema's order. Throws an Error that names any keyword of the standard that it cannot enforce. Unknown ones are
/// annotations.
Sequence add_schema(const Json& schema, Grammar& grammar);
/// The same for one of several in a grammar, which share the rules for their strings and numbers.
Sequence add_schema(const Json& schema, Scalars& scalars);

/// The Types that each argument may have.
struct ArgumentTypes {
  std::map<std::string, uint8_t, std::less<>> declared;

  uint8_t of(std::string_view name) const {
    const auto found = declared.find(name);
    return found == declared.end() ? uint8_t{kAllTypes} : found->second;
  }
};

struct Arguments {
  Sequence spelled;
  ArgumentTypes types;
  std::string problem;  ///< the first cause for which a part of the schema cannot be enforced
};

/// For the schema of an object. Such a part matches any value, or with `is_strict` none.
Arguments add_arguments(const Json& schema, Scalars& scalars, Notation notation, bool is_strict);

}  // namespace infer::grammar
