#include "text/tokenizer/character_map.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace infer::tokenizing {

CharacterMap::CharacterMap(std::span<const int64_t> bytes) {
  constexpr size_t kLongestReplacement = 64;  // which bounds how much a text can grow
  if (bytes.empty()) return;
  const std::string stored(bytes.begin(), bytes.end());
  uint32_t trie_bytes = 0;
  std::memcpy(&trie_bytes, stored.data(), std::min(stored.size(), sizeof trie_bytes));
  if (sizeof trie_bytes + trie_bytes > stored.size())
    throw Error("the tokenizer is damaged: its character map is cut short");
  units_.resize(trie_bytes / sizeof(uint32_t));
  std::copy_n(&stored[sizeof trie_bytes], units_.size() * sizeof(uint32_t), reinterpret_cast<char*>(units_.data()));
  replacements_ = stored.substr(sizeof trie_bytes + trie_bytes);
  if (std::ranges::any_of(split(replacements_, '\0'),
                          [](std::string_view each) { return each.size() > kLongestReplacement; }))
    throw Error("the tokenizer's character map has a replacement of over {} bytes", kLongestReplacement);
}

/// A unit has its byte in bits 0 to 7, and in bit 8 whether an entry ends there. From bit 10 on it has the distance to
/// its children, which bit 9 multiplies by 256. An entry's own unit has bit 31 set, and below that its place.
std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  constexpr uint32_t kIsPlace = 1U << 31;
  const auto unit_at = [&](size_t number) { return number < units_.size() ? units_[number] : kIsPlace; };
  const auto children_of = [&](size_t number) {
    return number ^ unit_at(number) >> 10 << ((unit_at(number) & 512) != 0 ? 8 : 0);
  };
  size_t node = 0;
  for (const uint8_t byte : text) {
    node = children_of(node) ^ byte;
    if (byte == 0 || (unit_at(node) & (kIsPlace | 255)) != byte) break;
    if ((unit_at(node) & 256) == 0) continue;
    return &replacements_[std::min<size_t>(unit_at(children_of(node)) & ~kIsPlace, replacements_.size())];
  }
  return std::nullopt;
}

void CharacterMap::append_grapheme(std::string_view grapheme, std::string& result) const {
  constexpr size_t kLongestWhole = 5;
  if (const auto whole = grapheme.size() <= kLongestWhole ? replacement(grapheme) : std::nullopt)
    return void(result += *whole);
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, utf8::first(grapheme).length);
    result += replacement(character).value_or(character);
    grapheme.remove_prefix(character.size());
  }
}

std::string CharacterMap::apply(std::string_view text) const {
  std::string result;
  utf8proc_int32_t state = 0;
  utf8proc_int32_t last = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const utf8::Character next = utf8::first(text.substr(at));
    const auto code = static_cast<utf8proc_int32_t>(next.code);
    if (at > 0 && utf8proc_grapheme_break_stateful(last, code, &state)) {
      append_grapheme(text.substr(start, at - start), result);
      start = at;
    }
    last = code;
    at += next.length;
  }
  append_grapheme(text.substr(start), result);
  return result;
}

}  // namespace infer::tokenizing
