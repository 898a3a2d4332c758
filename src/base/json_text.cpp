#include "base/json_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace infer {
namespace {

constexpr std::string_view kReplacementEscape = "\\ufffd";

enum class Surrogate { none, high, low };

/// Which kind the text starts with the escape of.
Surrogate escaped_surrogate(std::string_view text) {
  if (text.size() < kReplacementEscape.size() || !text.starts_with("\\u")) return Surrogate::none;
  uint32_t unit = 0;
  std::from_chars(text.data() + 2, text.data() + kReplacementEscape.size(), unit, 16);
  return unit < 0xd800 || unit > 0xdfff ? Surrogate::none : unit < 0xdc00 ? Surrogate::high : Surrogate::low;
}

/// Of the string that opens at `at`. It is past the text if there is none.
size_t closing_quote(std::string_view text, size_t at) {
  while (++at < text.size() && text[at] != '"') at += text[at] == '\\' ? 1 : 0;
  return at;
}

}  // namespace

size_t count_json_items(std::string_view text) {
  size_t items = 0;
  bool expects_item = true;
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    if (static_cast<uint8_t>(next) <= ' ') continue;
    if (expects_item && next != ']' && next != '}') ++items;
    expects_item = next == '[' || next == '{' || next == ',' || next == ':';
    if (next == '"') i = closing_quote(text, i);
  }
  return items;
}

std::optional<std::string> without_lone_surrogates(std::string_view text) {
  std::optional<std::string> repaired;
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    const Surrogate kind = escaped_surrogate(text.substr(at));
    if (kind == Surrogate::high && escaped_surrogate(text.substr(at + kReplacementEscape.size())) == Surrogate::low) {
      at += kReplacementEscape.size();
    } else if (kind != Surrogate::none) {
      if (!repaired) repaired = text;
      repaired->replace(at, kReplacementEscape.size(), kReplacementEscape);
    }
  }
  return repaired;
}

std::string with_numbers_replaced(std::string_view text,
                                  const std::function<std::string(std::string_view)>& replacement) {
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find_first_of("\"-0123456789", at)) != std::string_view::npos;) {
    if (text[at] == '"') {
      at = closing_quote(text, at) + 1;
      continue;
    }
    const size_t end = std::min(text.find_first_not_of("+-.eE0123456789", at), text.size());
    result.append(text.substr(copied, at - copied)).append(replacement(text.substr(at, end - at)));
    copied = at = end;
  }
  return result.append(text.substr(copied));
}

}  // namespace infer
