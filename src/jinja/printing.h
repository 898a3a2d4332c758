// Values as text: Python's str, repr and json.dumps.
#pragma once

#include "jinja/value.h"

namespace infer::jinja {

Text to_text(Budget& budget, const Value& value);

/// With `ascii`, as Python's ascii().
Text to_repr(Budget& budget, const Value& value, bool ascii = false);

struct JsonStyle {
  bool ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text after_item;
  Text after_key;
};

Text to_json(Budget& budget, const Value& value, const JsonStyle& style);

}  // namespace infer::jinja
