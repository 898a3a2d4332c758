// Standard output.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "base/json.h"

namespace infer::cli {

/// Nobody reads stdout any more. The program ends quietly.
struct ClosedPipe : std::exception {};

/// Keeps line feeds and tabs, drops carriage returns, and puts U+FFFD for other control characters.
std::string without_controls(std::string_view text);

/// To stdout, at once. A terminal gets it without controls, so that no model can drive it.
void print(std::string_view text);
/// The same, but as it is.
void print_styled(std::string_view text);
void print_json(const Json& value);

}  // namespace infer::cli
