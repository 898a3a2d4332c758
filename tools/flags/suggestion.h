// What a mistyped word may have meant.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace infer::cli {

/// The nearest of the words that are near `typed` or start with it.
std::optional<std::string> nearest_word(std::string_view typed, std::span<const std::string> words);

/// "did you mean X?" for that word, or else "see `HELP`".
std::string suggestion(std::string_view typed, std::span<const std::string> words, std::string_view help);

}  // namespace infer::cli
