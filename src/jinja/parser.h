// Parses a template.
#pragma once

#include "jinja/syntax.h"

namespace infer::jinja {

/// If this throws, `line` says where.
Block parse(std::string_view source, int& line);

}  // namespace infer::jinja
