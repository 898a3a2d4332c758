// What Jinja decides about names before it runs a template.
#pragma once

#include "jinja/syntax.h"

namespace infer::jinja {

/// Fills in `Block::hidden` and a macro's `uses_` flags.
///
/// If the first thing a scope does with a name is to assign it, outside any `if`, and no scope around it mentions the
/// name, the scope owns the name from its start: loops and macros that read it earlier find it undefined.
///
/// Returns the variables that the template reads before it assigns them, not counting the functions that it calls.
std::vector<std::string> resolve_names(Block& root);

}  // namespace infer::jinja
