#include "text/tokenizer/unigram.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "formats/metadata.h"
#include "text/tokenizer/unicode.h"

namespace infer::tokenizing {

Unigram::Unigram(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      map_(metadata.integers(key::kCharacterMap)),
      scores_(metadata.numbers(key::kScores)),
      unknown_(vocabulary.token_at(metadata, key::kUnknown).value_or(vocabulary.find("<unk>"))) {
  constexpr double kUnknownPenalty = 10;
  constexpr size_t kLongestUnigram = 256;  // each byte of a text is tried with this many lengths
  if (unknown_ == kNoToken) throw Error("the tokenizer is damaged: {} is missing", key::kUnknown);
  if (scores_.size() != vocabulary.size())
    throw Error("the tokenizer is damaged: it has {} tokens but {} scores", vocabulary.size(), scores_.size());
  for (Token token = 0; token < std::ssize(scores_); ++token) {
    if (!vocabulary.is_text(token)) continue;
    unknown_score_ = std::min(unknown_score_, scores_[token] - kUnknownPenalty);
    longest_ = std::max(longest_, vocabulary.spelling(token).size());
  }
  if (longest_ > kLongestUnigram)
    throw Error("the tokenizer has a token of {} bytes, and the limit is {}", longest_, kLongestUnigram);
}

/// Viterbi's algorithm. Of equally good cuts, the one with the longest last token wins.
void Unigram::append_word(std::string_view marked, std::vector<Token>& tokens) const {
  struct Cut {
    double score = 0;
    Token last = kNoToken;
    uint32_t start = 0;  ///< of the last token
  };
  std::vector<Cut> best(marked.size() + 1);  // by where it ends
  for (size_t start = 0, length = 0; start < marked.size(); start += length) {
    length = utf8::first(marked.substr(start)).length;
    const auto offer = [&](size_t end, Token token, double score) {
      score += best[start].score;
      if (best[end].last == kNoToken || score > best[end].score)
        best[end] = {score, token, static_cast<uint32_t>(start)};
    };
    for (size_t end = start + length;; end += utf8::first(marked.substr(end)).length) {
      const Token token = vocabulary_.find_text(marked.substr(start, end - start));
      if (token != kNoToken) offer(end, token, scores_[token]);
      if (token == kNoToken && end == start + length) offer(end, unknown_, unknown_score_);
      if (end == marked.size() || end - start >= longest_) break;
    }
  }
  const size_t known = tokens.size();
  for (size_t end = marked.size(); end > 0; end = best[end].start) {
    const bool repeats_unknown = best[end].last == unknown_ && tokens.size() > known && tokens.back() == unknown_;
    if (!repeats_unknown) tokens.push_back(best[end].last);
  }
  std::reverse(tokens.begin() + known, tokens.end());
}

void Unigram::append_tokens(std::string_view text, std::vector<Token>& tokens) const {
  const std::string mapped = map_.apply(text);
  for (const std::string_view word : words_between_white_space(mapped)) {
    const std::string marked = std::string(word.starts_with(kSpaceMark) ? "" : kSpaceMark).append(word);
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view part = rest.substr(0, rest.find(kSpaceMark, 1));
      append_word(part, tokens);
      rest.remove_prefix(part.size());
    }
  }
}

}  // namespace infer::tokenizing
