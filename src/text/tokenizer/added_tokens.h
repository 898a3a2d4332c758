// Finding the control and user-defined tokens in a text, before anything else is done to it.
#pragma once

#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace infer::tokenizing {

class AddedTokens {
 public:
  struct Match {
    Token token;
    TextRange range;  ///< with the white space that the token swallows
  };

  /// Refers to the vocabulary's spellings.
  AddedTokens(const Metadata& metadata, const Vocabulary& vocabulary);

  /// The leftmost token at or after `from` that the options allow, and the longest of those that start there.
  std::optional<Match> find(std::string_view text, size_t from, const EncodeOptions& options) const;
  std::optional<Token> at_start(std::string_view text) const;

 private:
  struct Entry {
    std::string_view spelling;
    Token token;
    bool is_control;
    bool strips_before;
    bool strips_after;
  };

  const Entry* longest_at(std::string_view text, size_t begin, const EncodeOptions& options) const;

  std::vector<Entry> entries_;  // sorted by spelling, which makes them a trie
  std::bitset<256> first_bytes_;
};

}  // namespace infer::tokenizing
