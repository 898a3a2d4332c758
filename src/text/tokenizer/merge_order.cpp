#include "text/tokenizer/merge_order.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "formats/metadata.h"

namespace infer::tokenizing {
namespace {

/// A higher score gives a lower rank, and equal scores give equal ranks.
uint32_t rank_of_score(float score) {
  if (std::isnan(score)) throw Error("the tokenizer is damaged: a score is not a number");
  const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
  return score < 0 ? bits : INT32_MAX - bits;
}

}  // namespace

MergeOrder::MergeOrder(const Metadata& metadata, const Vocabulary& vocabulary) : ranks_(vocabulary.size(), kNever) {
  const bool is_listed = metadata.contains(key::kMerges);
  if (!is_listed && vocabulary.alphabet() == Alphabet::byte_level) {
    throw Error("the tokenizer is damaged: {} is missing", key::kMerges);
  }
  const std::vector<float> scores = metadata.numbers(key::kScores);
  if (scores.size() != vocabulary.size() && !(is_listed && scores.empty())) {
    throw Error("the tokenizer is damaged: it has {} tokens but {} scores", vocabulary.size(), scores.size());
  }
  if (is_listed) {
    read_merges(metadata.texts(key::kMerges), vocabulary);
  } else {
    std::ranges::transform(scores, ranks_.begin(), rank_of_score);
  }
}

void MergeOrder::read_merges(std::span<const std::string> merges, const Vocabulary& vocabulary) {
  merges_.reserve(merges.size());
  std::string joined;
  Token result = kNoToken;
  for (const std::string& merge : merges) {
    const size_t cut = merge.find(' ', 1);
    if (cut == std::string::npos) throw Error("the tokenizer is damaged: the merge {} is no pair", quote(merge));
    joined.assign(merge).erase(cut, 1);
    result = vocabulary.find_near(joined, result);
    if (result == kNoToken) {
      throw Error("the tokenizer is damaged: the merge {} makes a token that the vocabulary lacks", quote(merge));
    }
    // A repeat takes the earlier one's place, so a token's chain is no longer than its spelling.
    uint32_t* link = &ranks_[result];
    while (*link != kNever && merges_[*link].cut != cut) link = &merges_[*link].other;
    if (*link != kNever) *link = merges_[*link].other;
    merges_.push_back({static_cast<uint32_t>(cut), ranks_[result]});
    ranks_[result] = merges_.size() - 1;
  }
}

}  // namespace infer::tokenizing
