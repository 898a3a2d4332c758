// Runs the statements of a template.
#pragma once

#include "jinja/objects.h"
#include "jinja/syntax.h"

namespace infer::jinja {

/// If this throws, `line` says where.
Text interpret(Context& context, const Block& root, const Dict& variables, int& line);

}  // namespace infer::jinja
