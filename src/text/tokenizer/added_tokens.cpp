#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "base/error.h"
#include "formats/metadata.h"
#include "text/tokenizer/unicode.h"

namespace infer::tokenizing {
namespace {

/// A search may read this far from each byte of the text.
constexpr size_t kLongestToken = 1024;

bool overlaps(std::span<const TextRange> ranges, size_t begin, size_t end) {
  auto range = std::partition_point(ranges.begin(), ranges.end(), [&](TextRange other) { return other.end <= begin; });
  while (range != ranges.end() && range->begin == range->end) ++range;
  return range != ranges.end() && range->begin < end;
}

std::vector<bool> listed_tokens(const Metadata& metadata, const Vocabulary& vocabulary, std::string_view key) {
  std::vector<bool> listed(vocabulary.size());
  for (const Token token : vocabulary.tokens_at(metadata, key)) listed[token] = true;
  return listed;
}

}  // namespace

AddedTokens::AddedTokens(const Metadata& metadata, const Vocabulary& vocabulary) {
  const std::vector<bool> strips_before = listed_tokens(metadata, vocabulary, key::kStripBefore);
  const std::vector<bool> strips_after = listed_tokens(metadata, vocabulary, key::kStripAfter);
  // Phi-3's chat markers swallow the newline after them, and other converters have no key for that.
  const bool is_phi3 = metadata.text("general.architecture") == "phi3" && metadata.text(key::kModel) == "llama" &&
                       !metadata.contains(key::kStripAfter);

  for (Token token = 0; token < std::ssize(strips_before); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    const bool is_control = vocabulary.is_control(token);
    if (spelling.empty() || (!is_control && vocabulary.type(token) != TokenType::user_defined)) continue;
    if (spelling.size() > kLongestToken)
      throw Error("the tokenizer's added token {} is longer than {} bytes", quote(spelling), kLongestToken);
    const bool is_phi3_marker = is_phi3 && spelling != "<unk>" && spelling != "<s>" && spelling != "<|endoftext|>";
    entries_.push_back({spelling, token, is_control, strips_before[token], strips_after[token] || is_phi3_marker});
    first_bytes_.set(static_cast<uint8_t>(spelling[0]));
  }
  std::ranges::stable_sort(entries_, {}, &Entry::spelling);
}

const AddedTokens::Entry* AddedTokens::longest_at(std::string_view text, size_t begin,
                                                  const EncodeOptions& options) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;  // those that start with, and are longer than, the bytes seen
  for (size_t seen = 0; begin + seen < text.size() && !candidates.empty(); ++seen) {
    const auto next_byte = [&](const Entry& entry) -> uint8_t { return entry.spelling[seen]; };
    const auto byte = static_cast<uint8_t>(text[begin + seen]);
    candidates = {std::ranges::lower_bound(candidates, byte, {}, next_byte),
                  std::ranges::upper_bound(candidates, byte, {}, next_byte)};
    for (; !candidates.empty() && candidates[0].spelling.size() == seen + 1; candidates = candidates.subspan(1)) {
      if (!candidates[0].is_control || (options.parse_special && !overlaps(options.literal, begin, begin + seen + 1))) {
        longest = candidates.data();
      }
    }
  }
  return longest;
}

std::optional<Token> AddedTokens::at_start(std::string_view text) const {
  const Entry* entry = longest_at(text, 0, {});
  return entry == nullptr ? std::nullopt : std::optional(entry->token);
}

std::optional<AddedTokens::Match> AddedTokens::find(std::string_view text, size_t from,
                                                    const EncodeOptions& options) const {
  for (size_t begin = from; begin < text.size(); ++begin) {
    if (!first_bytes_[static_cast<uint8_t>(text[begin])]) continue;
    const Entry* entry = longest_at(text, begin, options);
    if (entry == nullptr) continue;
    TextRange range{begin, begin + entry->spelling.size()};
    if (entry->strips_before) range.begin -= trailing_white_space(text.substr(from, begin - from));
    if (entry->strips_after) range.end += leading_white_space(text.substr(range.end));
    return Match{entry->token, range};
  }
  return std::nullopt;
}

}  // namespace infer::tokenizing
