#include "text/tokenizer/description_keys.h"

#include <algorithm>

#include "base/error.h"
#include "formats/metadata.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/vocabulary.h"

namespace infer::tokenizing {
namespace {

using Entry = Description::Entry;

/// What a place in the vocabulary holds after an added token has claimed it.
Entry amended(const Entry& before, Entry added, Alphabet alphabet) {
  if (before.spelling != added.spelling) return added;
  added.score = before.score;
  // Gemma lists its runs of space marks as added tokens, though they come about by merging.
  const bool is_marked_text = alphabet == Alphabet::sentencepiece && added.type == TokenType::user_defined &&
                              added.spelling.find(kSpaceMark) != std::string::npos;
  if (is_marked_text || before.type == TokenType::unknown || before.type == TokenType::byte) added.type = before.type;
  return added;
}

void write_tokens(std::vector<Entry> tokens, bool with_scores, Metadata& metadata) {
  std::vector<std::string> spellings;
  std::vector<int32_t> types;
  std::vector<float> scores;
  std::vector<int32_t> strip_before;
  std::vector<int32_t> strip_after;
  for (Entry& token : tokens) {
    spellings.push_back(std::move(token.spelling));
    types.push_back(static_cast<int32_t>(token.type));
    scores.push_back(token.score);
    if (token.strips_before) strip_before.push_back(static_cast<int32_t>(token.id));
    if (token.strips_after) strip_after.push_back(static_cast<int32_t>(token.id));
  }
  metadata.set(key::kTokens, std::move(spellings));
  metadata.set(key::kTypes, std::move(types));
  if (with_scores) metadata.set(key::kScores, std::move(scores));
  if (!strip_before.empty()) metadata.set(key::kStripBefore, std::move(strip_before));
  if (!strip_after.empty()) metadata.set(key::kStripAfter, std::move(strip_after));
}

void write_word_pieces(std::vector<Entry> tokens, const Description& description, Metadata& metadata) {
  for (Entry& token : tokens) {
    if (token.type != TokenType::normal) continue;
    token.spelling =
        token.spelling.starts_with("##") ? token.spelling.substr(2) : std::string(kSpaceMark) + token.spelling;
  }
  metadata.set(key::kModel, std::string("bert"));
  write_tokens(std::move(tokens), false, metadata);
  if (const MetadataValue* end = metadata.find(key::kEos)) metadata.set(key::kSeparator, MetadataValue(*end));
  metadata.set(key::kLowercase, description.lowercases);
  metadata.set(key::kStripAccents, description.strips_accents.value_or(description.lowercases));
}

void write_unigrams(std::vector<Entry> tokens, const Description& description, Metadata& metadata) {
  metadata.set(key::kModel, std::string("t5"));
  write_tokens(std::move(tokens), true, metadata);
  const std::string& map = description.character_map;
  if (!map.empty()) metadata.set(key::kCharacterMap, std::vector<uint8_t>(map.begin(), map.end()));
  if (!description.normal_form.empty()) metadata.set(key::kNormalForm, description.normal_form);
  for (const char* always : {key::kAddSpacePrefix, key::kMergesSpaces}) metadata.set(always, true);
  if (const MetadataValue* end = metadata.find(key::kEos)) {  // llama.cpp then parts a pair as RoBERTa does
    metadata.set(key::kSeparator, MetadataValue(*end));
    metadata.set(key::kAddSeparator, true);
  }
}

/// For readers that rank by scores alone: the earlier a token's first merge, the higher its score.
std::vector<float> scores_from_merges(const std::vector<std::string>& merges, const Vocabulary& vocabulary) {
  std::vector<float> scores(vocabulary.size(), -1e9F);
  for (size_t rank = merges.size(); rank-- > 0;) {
    std::string joined = merges[rank];
    std::erase(joined, ' ');
    if (const Token token = vocabulary.find(joined); token != kNoToken) scores[token] = -1 - static_cast<float>(rank);
  }
  return scores;
}

/// The best name for byte-level rules: one with the same patterns, and if possible the same use of whole words.
const PreTokenizer& nearest_named(const Description& description) {
  const auto likeness = [&](const PreTokenizer& row) {
    if (row.alphabet != Alphabet::byte_level || row.patterns != description.patterns) return 0;
    return row.whole_words == description.whole_words ? 2 : 1;
  };
  const PreTokenizer& best = *std::ranges::max_element(pre_tokenizers(), {}, likeness);
  return likeness(best) > 0 ? best : find_pre_tokenizer("default");
}

}  // namespace

std::vector<Entry> take_tokens(Description& description, size_t rows) {
  constexpr size_t kMostUnnamed = 1 << 20;  // places that no token claims
  const size_t most = description.entries.size() + description.added.size() + kMostUnnamed;
  if (rows > most) throw Error("its {} tokens are far too few for an embedding of {} rows", most - kMostUnnamed, rows);

  std::vector<Entry> tokens;
  const auto pad_to = [&](size_t size) {
    for (int64_t id = std::ssize(tokens); id < static_cast<int64_t>(size); ++id) {
      tokens.push_back({id, str("[PAD{}]", id), TokenType::unused});
    }
  };
  const auto place_of = [&](const Entry& entry) -> Entry& {
    const auto id = static_cast<size_t>(entry.id);
    if (id >= (rows > 0 ? rows : most)) {
      throw Error("the token {} has the id {}, {}", quote(entry.spelling), entry.id,
                  rows > 0 ? str("but the embedding has {} rows", rows) : "which is impossible");
    }
    pad_to(id + 1);
    return tokens[id];
  };

  for (Entry& entry : description.entries) {
    Entry& place = place_of(entry);
    if (place.type != TokenType::unused) throw Error("two tokens have the id {}", entry.id);
    place = std::move(entry);
  }
  for (Entry& entry : description.added) {
    // Text-only models keep their family's image tokens, without rows for them.
    if (rows > 0 && entry.id >= static_cast<int64_t>(rows)) continue;
    Entry& place = place_of(entry);
    place = amended(place, std::move(entry), description.alphabet);
  }
  pad_to(rows);
  description.entries = description.added = {};
  return tokens;
}

void write_tokens_and_rules(std::vector<Entry> tokens, Description description, Metadata& metadata) {
  if (description.kind == Description::Kind::word_piece)
    return write_word_pieces(std::move(tokens), description, metadata);
  if (description.kind == Description::Kind::unigram) return write_unigrams(std::move(tokens), description, metadata);
  const bool byte_level = description.alphabet == Alphabet::byte_level;
  const PreTokenizer named = byte_level ? nearest_named(description) : PreTokenizer{.names = {"default"}};
  metadata.set(key::kModel, std::string(byte_level ? "gpt2" : "llama"));
  metadata.set(key::kPreTokenizer, named.names[0]);
  write_tokens(std::move(tokens), !description.merges, metadata);
  if (!byte_level) {
    if (description.merges) {
      metadata.set(key::kScores, scores_from_merges(*description.merges, Vocabulary(metadata, description.alphabet)));
    }
    metadata.set(key::kAddSpacePrefix, description.adds_space);
    if (!description.prepend_scheme.empty()) metadata.set(key::kPrependScheme, description.prepend_scheme);
  }
  if (description.merges) metadata.set(key::kMerges, std::move(*description.merges));
  if (description.patterns != named.patterns) metadata.set(key::kPatterns, description.patterns);
  if (description.whole_words != named.whole_words) metadata.set(key::kWholeWords, description.whole_words);
  if (!description.normal_form.empty()) metadata.set(key::kNormalForm, description.normal_form);
}

}  // namespace infer::tokenizing
