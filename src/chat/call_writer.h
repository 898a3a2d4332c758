// Writing calls in a dialect, for templates that leave them out.
#pragma once

#include <functional>

#include "base/json.h"
#include "chat/dialect.h"

namespace infer::chat {

/// Gives what stands for a marker of ours within a message, whose other text is a user's.
using Trust = std::function<std::string(std::string_view marker)>;

/// On one line, with a space after each comma and colon, as templates write JSON.
std::string written_value(const Json& value, const Dialect::Calls& form, const Trust& trust = {});

/// `calls` is a list in OpenAI's form, with objects as arguments. The first has the number `index` in its conversation.
std::string written_calls(const Json& calls, size_t index, const Dialect::Calls& form, const Trust& trust);

/// A pattern with its holes filled.
std::string filled(std::string_view pattern, const Json& call, size_t index, std::string_view key, const Trust& trust);

}  // namespace infer::chat
