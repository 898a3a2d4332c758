// From texts to the tokens that an embedding model or a reranker takes.
#pragma once

#include "engine/loaded_model.h"
#include "infer/embedder.h"

namespace infer {

/// As the methods of Embedder.
class EncoderTexts {
 public:
  /// The model outlives it.
  EncoderTexts(const LoadedModel& model, size_t max_tokens);

  PreparedText text(std::string_view text, const TextOptions& options) const;
  PreparedText tokens(std::span<const Token> given, bool truncates) const;
  PreparedText pair(std::string_view query, std::string_view document, bool truncates) const;

 private:
  /// What stands before, between and after the texts.
  struct Frame {
    std::vector<Token> before, between, after;
  };

  PreparedText framed(const Frame& frame, std::vector<Token> first, std::vector<Token> second, bool truncates) const;
  PreparedText in_prompt(std::string_view query, std::string_view document, bool truncates) const;
  void refuse_unless_truncating(size_t tokens, bool truncates) const;

  const Encoder& encoder_;
  const Tokenizer& tokenizer_;
  size_t max_tokens_;
  Frame single_, pair_;
  bool has_types_ = false;
  std::optional<std::string> pair_prompt_;  ///< with {query} and then {document} in it
};

}  // namespace infer
