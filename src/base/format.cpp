#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

#include <array>

#include "base/utf8.h"

namespace infer {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string human_bytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  return str("{:.{}f} {}", amount, unit > 0 && amount < 9.95 ? 1 : 0, kUnits[unit]);
}

std::string count_of(size_t count, std::string_view noun) { return str("{} {}{}", count, noun, count == 1 ? "" : "s"); }

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const utf8::Character next = utf8::first(text);
    const std::string_view bytes = text.substr(0, next.length);
    if (bytes == "\n") {
      result += "\\n";
    } else if (!next.valid || next.code < 0x20 || (next.code >= 0x7f && next.code < 0xa0)) {
      for (const char byte : bytes) result += str("\\x{:02x}", static_cast<uint8_t>(byte));
    } else {
      result += bytes;
    }
    text.remove_prefix(next.length);
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return str("'{}{}'", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

}  // namespace infer
