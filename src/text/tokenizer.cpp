#include "text/tokenizer.h"

#include "base/error.h"
#include "base/log.h"
#include "formats/metadata.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/fim_tokens.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/word_piece.h"

namespace infer {

using namespace tokenizing;

/// Which stretches of text between added tokens get a space before them.
enum class SpacePrefix {
  none,
  first_if_missing,  ///< Hugging Face's prepend scheme "first"
  each_if_missing,   ///< its "always"
  each,              ///< SentencePiece's own
};

namespace {

/// The row that the model names, with the file's own amendments.
PreTokenizer read_pre_tokenizer(const Metadata& metadata) {
  const std::optional<std::string> model = metadata.text(key::kModel);
  if (!model) throw Error("the model has no tokenizer: {} is missing", key::kModel);
  PreTokenizer rules;
  if (model == "llama" || model == "bert" || model == "t5") {
    rules = {.adds_bos = true, .alphabet = Alphabet::sentencepiece};
  } else if (model == "gemma4") {
    rules = find_pre_tokenizer("gemma4");
  } else if (model == "gpt2") {
    const std::string name = metadata.text(key::kPreTokenizer).value_or("");
    if (name.empty()) log::warning("this old file names no pre-tokenizer, so answers may be worse; get a newer one");
    rules = find_pre_tokenizer(name.empty() ? "default" : name);
  } else {
    throw Error("the tokenizer model {} is not supported; 'gpt2', 'llama', 'gemma4', 'bert' and 't5' are",
                quote(*model));
  }
  if (metadata.contains(key::kPatterns)) {
    const std::span<const std::string> patterns = metadata.texts(key::kPatterns);
    rules.patterns.assign(patterns.begin(), patterns.end());
  }
  rules.whole_words = metadata.flag(key::kWholeWords).value_or(rules.whole_words);
  return rules;
}

SpacePrefix read_space_prefix(const Metadata& metadata, Alphabet alphabet) {
  if (alphabet == Alphabet::byte_level) return SpacePrefix::none;
  const std::optional<std::string> scheme = metadata.text(key::kPrependScheme);
  if (scheme == "never") return SpacePrefix::none;
  if (scheme == "first") return SpacePrefix::first_if_missing;
  if (scheme == "always") return SpacePrefix::each_if_missing;
  if (scheme) throw Error("the tokenizer's prepend scheme {} is unknown", quote(*scheme));
  if (metadata.text(key::kModel) == "bert" || metadata.text(key::kModel) == "t5") return SpacePrefix::each;
  const bool adds = metadata.text(key::kModel) == "llama" && metadata.flag(key::kAddSpacePrefix).value_or(true);
  return adds ? SpacePrefix::each : SpacePrefix::none;
}

std::optional<NormalForm> read_normal_form(const Metadata& metadata) {
  const std::optional<std::string> name = metadata.text(key::kNormalForm);
  if (name && !find_normal_form(*name)) throw Error("the tokenizer's normal form {} is unknown", quote(*name));
  return find_normal_form(name.value_or(""));
}

/// The token at the key. Old SentencePiece and WordPiece files leave it to the convention, which `spelling` follows.
std::optional<Token> read_boundary(const Metadata& metadata, const Vocabulary& vocabulary, std::string_view name,
                                   std::string_view spelling) {
  if (metadata.contains(name) || metadata.text(key::kModel) == "gpt2" || metadata.text(key::kModel) == "gemma4")
    return vocabulary.token_at(metadata, name);
  const Token token = vocabulary.find(spelling);
  return token != kNoToken && vocabulary.is_control(token) ? std::optional(token) : std::nullopt;
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const Metadata& metadata, const PreTokenizer& rules)
      : vocabulary(metadata, rules.alphabet),
        added(metadata, vocabulary),
        normal_form(read_normal_form(metadata)),
        space_prefix(read_space_prefix(metadata, rules.alphabet)),
        splitter(rules.patterns),
        lowercases(metadata.flag(key::kLowercase).value_or(false)),
        bos(read_boundary(metadata, vocabulary, key::kBos, "<s>")),
        eos(read_boundary(metadata, vocabulary, key::kEos, "</s>")),
        adds_bos(metadata.flag(key::kAddBos).value_or(rules.adds_bos && bos)),
        adds_eos(metadata.flag(key::kAddEos).value_or(false)),
        fim(find_fim_tokens(metadata, vocabulary)) {
    const std::string model = *metadata.text(key::kModel);
    if (model == "bert") {
      word_piece.emplace(metadata, vocabulary);
      // Whatever the file says, a text stands between these.
      bos = vocabulary.find("[CLS]") != kNoToken ? vocabulary.find("[CLS]") : bos;
      eos = metadata.contains(key::kSeparator) || !eos ? read_boundary(metadata, vocabulary, key::kSeparator, "[SEP]")
                                                       : eos;
      adds_bos = adds_eos = true;
    } else if (model == "t5") {
      unigram.emplace(metadata, vocabulary);
      adds_eos = metadata.flag(key::kAddEos).value_or(true);
    } else {
      merger.emplace(metadata, vocabulary, rules.whole_words);
    }
    if (bos && model == "gemma4") adds_bos = true;  // early files deny it
    for (const int64_t id : metadata.integers(key::kSuppressed)) {
      if (static_cast<uint64_t>(id) < vocabulary.size()) suppressed.push_back(static_cast<Token>(id));
    }
    if (adds_bos && !bos) throw Error("the tokenizer is damaged: it asks for BOS, and {} is missing", key::kBos);
    if (adds_eos && !eos) throw Error("the tokenizer is damaged: it asks for EOS, and {} is missing", key::kEos);
  }

  bool wants_space(std::string_view text, bool is_first) const {
    if (space_prefix == SpacePrefix::each) return true;
    if (text.starts_with(' ') || text.starts_with(kSpaceMark)) return false;
    return space_prefix == SpacePrefix::each_if_missing || (space_prefix == SpacePrefix::first_if_missing && is_first);
  }

  /// Encodes a stretch between added tokens.
  void append_plain(std::string_view text, bool is_first, std::vector<Token>& tokens) const {
    if (text.empty()) return;
    if (word_piece) return word_piece->append_tokens(text, tokens);
    std::string normal;
    if (lowercases) text = normal = in_lower_case(text);
    if (normal_form) text = normal = normalized(text, *normal_form);
    if (unigram) return unigram->append_tokens(text, tokens);
    std::string marked;
    if (vocabulary.alphabet() == Alphabet::sentencepiece) {
      if (wants_space(text, is_first)) marked = kSpaceMark;
      append_spelling(Alphabet::sentencepiece, text, marked);
      text = marked;
    }
    merger->append_tokens(splitter.split(text), tokens);
  }

  Token checked(Token token) const {
    if (static_cast<size_t>(token) >= vocabulary.size()) {
      throw Error("there is no token {} in a vocabulary of {}", token, vocabulary.size());
    }
    return token;
  }

  Vocabulary vocabulary;
  AddedTokens added;
  std::optional<NormalForm> normal_form;
  SpacePrefix space_prefix;
  Splitter splitter;
  bool lowercases;
  // It has one of these three.
  std::optional<Merger> merger;
  std::optional<WordPiece> word_piece;
  std::optional<Unigram> unigram;
  std::optional<Token> bos;
  std::optional<Token> eos;
  bool adds_bos;
  bool adds_eos;
  std::optional<FimTokens> fim;
  std::vector<Token> suppressed;
};

Tokenizer::Tokenizer(const Metadata& metadata)
    : parts_(std::make_unique<Parts>(metadata, read_pre_tokenizer(metadata))) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  constexpr size_t kLongestText = 256'000'000;  // keeps positions within 32 bits, though NFKC can grow a text 11 times
  if (text.size() > kLongestText) {
    throw Error("cannot tokenize {} at once; the limit is {}", human_bytes(text.size()), human_bytes(kLongestText));
  }
  std::vector<Token> tokens;
  size_t done = 0;
  while (const std::optional<AddedTokens::Match> match = parts_->added.find(text, done, options)) {
    parts_->append_plain(text.substr(done, match->range.begin - done), done == 0, tokens);
    tokens.push_back(match->token);
    done = match->range.end;
  }
  parts_->append_plain(text.substr(done), done == 0, tokens);

  if (options.add_special) {
    const bool has_bos = !tokens.empty() && tokens.front() == bos();
    const bool has_eos = !tokens.empty() && tokens.back() == eos();
    if (parts_->adds_bos && !has_bos) tokens.insert(tokens.begin(), *bos());
    if (parts_->adds_eos && !has_eos) tokens.push_back(*eos());
  }
  return tokens;
}

std::vector<Token> Tokenizer::encode_continuation(std::string_view text) const {
  const EncodeOptions plain = {.add_special = false, .parse_special = false};
  if (!adds_space_prefix()) return encode(text, plain);
  // The space goes before a line end instead, and the tokens of both are dropped.
  std::vector<Token> tokens = encode(str("\n{}", text), plain);
  auto first = tokens.end();
  for (size_t length = 0; first != tokens.begin() && length < text.size();) length += piece(*--first).size();
  tokens.erase(tokens.begin(), first);
  return tokens;
}

std::optional<Token> Tokenizer::single_token(std::string_view text) const {
  const std::vector<Token> tokens = encode(text, {.add_special = false});
  const bool is_one = tokens.size() == 1 || (tokens.size() == 2 && piece(tokens[0]) == " ");
  return is_one && piece(tokens.back()) == text ? std::optional(tokens.back()) : std::nullopt;
}

std::optional<Token> Tokenizer::added_token_at(std::string_view text) const { return parts_->added.at_start(text); }

size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

std::string_view Tokenizer::spelling(Token token) const { return parts_->vocabulary.spelling(parts_->checked(token)); }

std::string_view Tokenizer::piece(Token token) const { return parts_->vocabulary.piece(parts_->checked(token)); }

bool Tokenizer::is_control(Token token) const { return parts_->vocabulary.is_control(parts_->checked(token)); }

bool Tokenizer::ends_generation(Token token) const {
  return parts_->vocabulary.ends_generation(parts_->checked(token));
}

std::optional<Token> Tokenizer::bos() const { return parts_->bos; }

std::optional<Token> Tokenizer::eos() const { return parts_->eos; }

bool Tokenizer::adds_bos() const { return parts_->adds_bos; }
bool Tokenizer::adds_eos() const { return parts_->adds_eos; }
const std::optional<FimTokens>& Tokenizer::fim() const { return parts_->fim; }
std::span<const Token> Tokenizer::suppressed() const { return parts_->suppressed; }

bool Tokenizer::adds_space_prefix() const { return parts_->space_prefix != SpacePrefix::none; }

}  // namespace infer
