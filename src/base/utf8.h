// Reading and writing UTF-8 that may be malformed.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace infer::utf8 {

constexpr char32_t kReplacement = 0xfffd;

struct Character {
  char32_t code;  ///< kReplacement if not valid
  size_t length;  ///< bytes; if not valid, the longest start of a valid sequence, and at least 1
  bool valid;
  bool cut_off;  ///< not valid only because the text ends here
};

/// The first character of a text that is not empty.
Character first(std::string_view text);

void append(std::string& text, char32_t code);

/// The bytes before the first malformed sequence.
size_t leading_valid(std::string_view text);
inline bool is_valid(std::string_view text) { return leading_valid(text) == text.size(); }

/// The text with U+FFFD for each malformed sequence, as Python's errors="replace" gives.
std::string repaired(std::string_view text);

}  // namespace infer::utf8
