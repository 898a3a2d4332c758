// Small operations on ASCII text.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace infer {

constexpr size_t kNowhere = std::string_view::npos;

/// Keeps empty parts, so there is always at least one.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

constexpr std::string_view kBlanks = " \t\r\n";

inline bool is_blank(char byte) { return kBlanks.find(byte) != kNowhere; }

inline std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(text.empty() ? 0 : text.find_first_not_of(kBlanks));
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

/// The whole text if it has no such part.
inline std::string_view before(std::string_view text, std::string_view part) { return text.substr(0, text.find(part)); }

/// Empty if it has no such part.
inline std::string_view after(std::string_view text, std::string_view part) {
  const size_t at = text.find(part);
  return at == kNowhere ? std::string_view() : text.substr(at + part.size());
}

/// Empty unless it has both, in this order.
inline std::string_view between(std::string_view text, std::string_view first, std::string_view second) {
  return contains(after(text, first), second) ? before(after(text, first), second) : std::string_view();
}

inline std::string replaced(std::string_view text, std::string_view part, std::string_view replacement) {
  std::string result;
  for (; contains(text, part); text = after(text, part)) result.append(before(text, part)).append(replacement);
  return result.append(text);
}

/// The length of the longest end of `text` that `pattern` starts with.
inline size_t overlap(std::string_view text, std::string_view pattern) {
  size_t length = std::min(text.size(), pattern.size());
  while (!text.ends_with(pattern.substr(0, length))) --length;
  return length;
}

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

}  // namespace infer
