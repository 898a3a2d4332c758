// SentencePiece's Unigram model: each word as the tokens whose scores have the greatest sum.
#pragma once

#include <vector>

#include "text/tokenizer/character_map.h"
#include "text/tokenizer/vocabulary.h"

namespace infer::tokenizing {

class Unigram {
 public:
  /// Refers to the vocabulary.
  Unigram(const Metadata& metadata, const Vocabulary& vocabulary);

  /// Any white space parts words, and each word gets kSpaceMark before it.
  void append_tokens(std::string_view text, std::vector<Token>& tokens) const;

 private:
  void append_word(std::string_view marked, std::vector<Token>& tokens) const;

  const Vocabulary& vocabulary_;
  CharacterMap map_;
  std::vector<float> scores_;
  Token unknown_;
  double unknown_score_ = 0;
  size_t longest_ = 0;  ///< of the tokens, in bytes
};

}  // namespace infer::tokenizing
