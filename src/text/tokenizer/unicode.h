// Normal forms, case and white space, in text that may be malformed.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace infer::tokenizing {

struct NormalForm {
  bool composed;
  bool compatible;
};

/// Knows "NFC", "NFD", "NFKC" and "NFKD".
std::optional<NormalForm> find_normal_form(std::string_view name);

/// Malformed bytes are kept as they are.
std::string normalized(std::string_view text, NormalForm form);

/// Character by character. Malformed bytes become U+FFFD.
std::string in_lower_case(std::string_view text);

/// None is empty.
std::vector<std::string_view> words_between_white_space(std::string_view text);

// Lengths in bytes.
size_t leading_white_space(std::string_view text);
size_t trailing_white_space(std::string_view text);

}  // namespace infer::tokenizing
