// SentencePiece's precompiled normalization: a double-array trie of byte strings, and what replaces each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace infer::tokenizing {

class CharacterMap {
 public:
  /// An empty one changes nothing. Throws if its parts do not fit in it.
  explicit CharacterMap(std::span<const int64_t> bytes);

  /// As the `tokenizers` library applies it: to short graphemes as wholes, and otherwise to each character.
  std::string apply(std::string_view text) const;

 private:
  /// Of the shortest entry that the text starts with.
  std::optional<std::string_view> replacement(std::string_view text) const;
  void append_grapheme(std::string_view grapheme, std::string& result) const;

  std::vector<uint32_t> units_;
  std::string replacements_;  ///< each ends with a zero
};

}  // namespace infer::tokenizing
