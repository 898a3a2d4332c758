// Text to tokens, and what each token stands for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/marked_text.h"

namespace infer {

class Metadata;

using Token = int32_t;

struct EncodeOptions {
  /// Add BOS and EOS if the model asks for them, unless the text has them in those places already.
  bool add_special = true;
  /// Turn the spellings of control tokens into those tokens.
  bool parse_special = true;
  /// Sorted and disjoint. The spelling of a control token that overlaps one of these stays plain text.
  std::span<const TextRange> literal;
};

/// The markers of a prompt that asks to fill in the middle (FIM) of a file.
struct FimTokens {
  Token prefix, suffix;
  std::optional<Token> middle;
  bool has_suffix_first = false;
  std::optional<Token> repository, file;  ///< before the names of those
  std::vector<Token> all;                 ///< with the padding; each ends the middle
};

/// Byte-level BPE, SentencePiece's BPE or Unigram, or WordPiece. Any number of threads may share one.
class Tokenizer {
 public:
  /// Copies what it needs. Throws an Error if the tokenizer is of an unknown kind or contradicts itself.
  explicit Tokenizer(const Metadata& metadata);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  size_t size() const;

  /// The text need not be valid UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// A text that follows another, so that it gets no space of the tokenizer's own. No control token is parsed.
  std::vector<Token> encode_continuation(std::string_view text) const;
  /// The token that is spelled so, if there is one.
  std::optional<Token> single_token(std::string_view text) const;
  /// The longest control or user-defined token that the text starts with.
  std::optional<Token> added_token_at(std::string_view text) const;

  // These four throw an Error for a token outside the vocabulary. The views last as long as the tokenizer.

  /// The vocabulary's own string, such as "Ġthe" or "<0x0A>".
  std::string_view spelling(Token token) const;
  /// The bytes it stands for, which may be part of a character. A control token gives its spelling, padding nothing.
  std::string_view piece(Token token) const;
  bool is_control(Token token) const;
  bool ends_generation(Token token) const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  bool adds_bos() const;
  bool adds_eos() const;
  const std::optional<FimTokens>& fim() const;
  /// Those that the model must never generate.
  std::span<const Token> suppressed() const;
  /// Whether encoding puts a space before the text, as most SentencePiece models do.
  bool adds_space_prefix() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace infer
