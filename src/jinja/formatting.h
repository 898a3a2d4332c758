// Python's two kinds of string formatting.
#pragma once

#include "jinja/objects.h"

namespace infer::jinja {

/// `pattern % values`, where `values` is a tuple, a dict or a single value.
Text format_with_percent(Budget& budget, const Text& pattern, const Value& values);

/// `pattern.format(arguments)`
Text format_with_braces(Context& context, const Text& pattern, const Arguments& arguments);

}  // namespace infer::jinja
