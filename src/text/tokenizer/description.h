// A tokenizer as a Hugging Face folder describes it, on its way to GGUF keys.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/keys.h"

namespace infer::tokenizing {

struct Description {
  struct Entry {
    int64_t id;
    std::string spelling;
    TokenType type = TokenType::normal;
    float score = 0;
    bool strips_before = false;
    bool strips_after = false;
  };

  /// What the post-processor puts around a text.
  struct Frame {
    std::optional<int64_t> before;
    std::optional<int64_t> after;
  };

  enum class Kind { bpe, word_piece, unigram };

  Kind kind = Kind::bpe;
  Alphabet alphabet = Alphabet::byte_level;
  std::vector<Entry> entries;                      ///< the model's own tokens
  std::vector<Entry> added;                        ///< each replaces what came before it with the same id
  std::optional<std::vector<std::string>> merges;  ///< without them, the scores rank the pairs
  std::vector<std::string> patterns;
  bool whole_words = false;
  std::string normal_form;
  bool adds_space = false;
  std::string prepend_scheme;  ///< where Metaspace adds the space; empty if it goes before every stretch of text
  std::optional<Frame> frame;
  bool lowercases = false;             ///< this and the next are WordPiece's
  std::optional<bool> strips_accents;  ///< or else where it lowercases
  std::string character_map;           ///< Unigram's
};

// Both throw an Error that names any feature which is not implemented.
Description describe_tokenizer_json(const Json& file);
Description describe_sentencepiece_model(const std::string& path);

/// From an object with "content", "special", "lstrip" and so on.
Description::Entry describe_added_token(int64_t id, const Json& token);

}  // namespace infer::tokenizing
