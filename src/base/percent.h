// The escapes of a URI.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace infer {

/// A percent sign without two hexadecimal digits stays.
inline std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    uint8_t byte = 0;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += is_escape ? static_cast<char>(byte) : text[i];
    i += is_escape ? 2 : 0;
  }
  return result;
}

}  // namespace infer
