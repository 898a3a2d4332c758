// Passes over JSON text that come before parsing it. The text need not be valid.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace infer {

/// Keys and values. Each takes tens of bytes once parsed, so this tells the memory ahead of time.
size_t count_json_items(std::string_view text);

/// The text with the escape of U+FFFD for each half of a surrogate pair that stands alone, as JavaScript and Python
/// write one for a string that was cut inside an emoji. Nothing if there is none.
std::optional<std::string> without_lone_surrogates(std::string_view text);

/// The text with `replacement(number)` for each run of a number's characters outside strings.
std::string with_numbers_replaced(std::string_view text,
                                  const std::function<std::string(std::string_view)>& replacement);

}  // namespace infer
