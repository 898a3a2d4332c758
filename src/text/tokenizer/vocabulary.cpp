#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "formats/metadata.h"

namespace infer::tokenizing {
namespace {

// Converters drop lists of end tokens and often mistype them, so these end generation whatever their type.
constexpr std::array kEndSpellings = {"<|endoftext|>",
                                      "<|end_of_text|>",
                                      "<|im_end|>",
                                      "<|ifm|im_end|>",
                                      "<|eot_id|>",
                                      "<|eom_id|>",
                                      "<|eot|>",
                                      "<|end|>",
                                      "<|return|>",
                                      "<|call|>",
                                      "<|calls|>",
                                      "<|flush|>",
                                      "<|content_model_end_sampling|>",
                                      "<end_of_turn>",
                                      "<turn|>",
                                      "<end_of_utterance>",
                                      "<｜end▁of▁sentence｜>",
                                      "[e~[",
                                      "<|tool_response>"};

// These are plain text in some vocabularies, as HTML's "</s>" is in Qwen's: they count only as control tokens.
constexpr std::array kAmbiguousEndSpellings = {"</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<SPECIAL_12>"};

constexpr size_t kLongestExact = 7;

/// A short spelling is its own digest, so finding it touches no memory but the index. A long one is hashed.
uint64_t digest_of(std::string_view spelling) {
  if (spelling.size() > kLongestExact) return std::hash<std::string_view>()(spelling) | uint64_t{1} << 63;
  uint64_t digest = 1;
  for (const char byte : spelling) digest = digest << 8 | static_cast<uint8_t>(byte);
  return digest;
}

std::vector<TokenType> read_types(const Metadata& metadata, size_t count) {
  std::vector<TokenType> types(count, TokenType::normal);
  if (!metadata.contains(key::kTypes)) return types;
  const std::vector<int64_t> numbers = metadata.integers(key::kTypes);
  if (numbers.size() != count) {
    throw Error("the tokenizer is damaged: it has {} tokens but {} token types", count, numbers.size());
  }
  for (size_t token = 0; token < count; ++token) {
    if (numbers[token] < 0 || numbers[token] > static_cast<int>(TokenType::byte)) {
      throw Error("the tokenizer is damaged: token {} has the unknown type {}", token, numbers[token]);
    }
    types[token] = numbers[token] == 0 ? TokenType::unused : static_cast<TokenType>(numbers[token]);  // 0: undefined
  }
  return types;
}

}  // namespace

Vocabulary::Vocabulary(const Metadata& metadata, Alphabet alphabet) : alphabet_(alphabet) {
  constexpr size_t kMostBytes = 1 << 30;  // keeps offsets within 32 bits
  const std::span<const std::string> spellings = metadata.texts(key::kTokens);
  if (spellings.empty()) throw Error("the tokenizer is damaged: {} is missing or empty", key::kTokens);
  size_t bytes = 0;
  for (const std::string& spelling : spellings) bytes += spelling.size();
  if (bytes > kMostBytes) throw Error("the tokenizer is damaged: its tokens take {}", human_bytes(bytes));
  types_ = read_types(metadata, spellings.size());

  arena_.reserve(2 * bytes);
  offsets_.reserve(2 * size() + 1);
  offsets_.push_back(0);
  for (const std::string& spelling : spellings) {
    arena_ += spelling;
    offsets_.push_back(arena_.size());
  }
  for (size_t token = 0; token < size(); ++token) {
    append_piece(types_[token], spellings[token]);
    offsets_.push_back(arena_.size());
  }

  slots_.resize(2 * size());
  for (size_t token = 0; token < size(); ++token) {
    const uint64_t digest = digest_of(spellings[token]);
    slots_[slot_for(spellings[token], digest)] = {digest, static_cast<Token>(token)};
  }
  mark_end_tokens(metadata);
}

void Vocabulary::append_piece(TokenType type, std::string_view spelling) {
  if (type == TokenType::byte) {
    const std::optional<uint8_t> byte = fallback_byte(spelling);
    if (!byte) throw Error("the tokenizer is damaged: the byte token {} names no byte", quote(spelling));
    arena_ += static_cast<char>(*byte);
  } else if (type == TokenType::normal || (type == TokenType::user_defined && alphabet_ == Alphabet::sentencepiece)) {
    append_bytes(alphabet_, spelling, arena_);
  } else if (type != TokenType::unused) {
    arena_ += spelling;
  }
}

void Vocabulary::mark_end_tokens(const Metadata& metadata) {
  ends_.resize(size());
  const auto has = [&](std::string_view spelling) { return find(spelling) != kNoToken; };
  // In gpt-oss, Solar Open, Muse Glimmer and Inkling, a token closes one message of a turn that goes on.
  const bool is_like_harmony = (has("<|return|>") && has("<|call|>")) || (has("<|flush|>") && has("<|calls|>"));
  const Token end_of_message = is_like_harmony                         ? find("<|end|>")
                               : has("<|message|>")                    ? find("<|eom|>")
                               : has("<|content_model_end_sampling|>") ? find("<|end_message|>")
                                                                       : kNoToken;
  for (const std::string_view spelling : kEndSpellings) {
    const Token token = find(spelling);
    if (token == kNoToken) continue;
    types_[token] = TokenType::control;
    ends_[token] = token != end_of_message;
  }
  for (const std::string_view spelling : kAmbiguousEndSpellings) {
    const Token token = find(spelling);
    if (token != kNoToken && is_control(token)) ends_[token] = true;
  }

  std::vector<Token> listed = tokens_at(metadata, key::kEndTokens);
  for (const char* name : {key::kEos, key::kEndOfTurn, key::kEndOfMessage}) {
    if (const std::optional<Token> token = token_at(metadata, name)) listed.push_back(*token);
  }
  for (const Token token : listed) {
    if (type(token) == TokenType::user_defined) types_[token] = TokenType::control;
    ends_[token] = token != end_of_message;
  }
}

size_t Vocabulary::slot_for(std::string_view wanted, uint64_t digest) const {
  const size_t home = scrambled(digest) * slots_.size() >> 32;
  for (size_t place = home;; place = place + 1 == slots_.size() ? 0 : place + 1) {
    const Slot& slot = slots_[place];
    if (slot.token == kNoToken) return place;
    if (slot.digest == digest && (wanted.size() <= kLongestExact || spelling(slot.token) == wanted)) return place;
  }
}

Token Vocabulary::find(std::string_view spelling) const {
  return slots_[slot_for(spelling, digest_of(spelling))].token;
}

Token Vocabulary::find_text(std::string_view spelling) const {
  const Token token = find(spelling);
  return token != kNoToken && is_text(token) ? token : kNoToken;
}

Token Vocabulary::find_near(std::string_view spelling, Token hint) const {
  for (const Token token : {hint + 1, hint}) {
    if (static_cast<size_t>(token) < size() && this->spelling(token) == spelling) return token;
  }
  return find(spelling);
}

Token Vocabulary::checked(int64_t id, std::string_view key) const {
  if (id < 0 || id >= std::ssize(types_)) {
    throw Error("the tokenizer is damaged: {} names token {}, and there are {} tokens", key, id, size());
  }
  return static_cast<Token>(id);
}

std::optional<Token> Vocabulary::token_at(const Metadata& metadata, std::string_view key) const {
  const int64_t id = metadata.integer(key).value_or(-1);
  if (id == -1 || id == UINT32_MAX) return std::nullopt;  // how some converters write "none"
  return checked(id, key);
}

std::vector<Token> Vocabulary::tokens_at(const Metadata& metadata, std::string_view key) const {
  std::vector<Token> tokens;
  for (const int64_t id : metadata.integers(key)) tokens.push_back(checked(id, key));
  return tokens;
}

bool is_end_spelling(std::string_view spelling) {
  return std::ranges::count(kEndSpellings, spelling) + std::ranges::count(kAmbiguousEndSpellings, spelling) > 0;
}

}  // namespace infer::tokenizing
