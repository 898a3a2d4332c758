// BERT's tokenizer: words and punctuation apart, and each word as the longest tokens from its start on.
#pragma once

#include <string>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace infer::tokenizing {

/// As in GGUF files, a word's first token starts with kSpaceMark, and the others have no "##".
class WordPiece {
 public:
  /// Refers to the vocabulary.
  WordPiece(const Metadata& metadata, const Vocabulary& vocabulary);

  void append_tokens(std::string_view text, std::vector<Token>& tokens) const;

 private:
  std::string cleaned(std::string_view text) const;
  void append_word(std::string_view word, std::vector<Token>& tokens) const;

  const Vocabulary& vocabulary_;
  Token unknown_;
  bool lowercases_;
  bool strips_accents_;
};

}  // namespace infer::tokenizing
