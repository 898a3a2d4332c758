// String formatting with fmt's syntax. Only fmt's light header is seen here; the rest is compiled once.
#pragma once

#define FMT_ASSERT(condition, message) static_cast<void>(0)  // its handler is not linked
#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <cstdint>
#include <string>
#include <string_view>

namespace infer {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string str(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

/// "803 MB", in powers of a thousand.
std::string human_bytes(uint64_t bytes);

/// "1 token", "2 tokens".
std::string count_of(size_t count, std::string_view noun);

/// Text from a file or a user, fit for a message: in quotes, shortened, with control characters escaped.
std::string quote(std::string_view text);

/// Escapes control characters and invalid UTF-8, so that the text stays on one line and cannot drive a terminal.
std::string printable(std::string_view text);

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += str("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace infer
