// What a mistyped word may have meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace infer::cli {

/// "did you mean X?" for the nearest of the words that are near `typed` or start with it, or else "see `HELP`".
std::string suggestion(std::string_view typed, std::span<const std::string> words, std::string_view help);

}  // namespace infer::cli
