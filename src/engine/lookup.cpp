#include "engine/lookup.h"

#include <algorithm>
#include <utility>

namespace infer {

Lookup::Lookup(std::span<const Token> prompt, const AnswerIndex& answers, const Digest& owner)
    : answers_(answers), owner_(owner) {
  while (seen_ < prompt.size()) extend(prompt.first(seen_ + 1));
  search_answers(prompt);
  // How a prompt repeats itself says little about its answer. The longer a copy is, the likelier it goes on.
  for (size_t matched = 0; matched <= kLongestMatch; ++matched) {
    const HitRate assumed(1 - (matched < 6 ? 3.0 / (matched + 3) : 2.0 / matched));
    for (auto& rates : rates_) rates[level_of(matched)] = assumed;
  }
}

Token Lookup::token_at(const Source& source, uint64_t place, std::span<const Token> tokens) const {
  return source.is_earlier_answer ? answers_.at(place) : place < tokens.size() ? tokens[place] : AnswerIndex::kNone;
}

/// Takes it if it matches more than the present one.
void Lookup::consider(Source source, std::span<const Token> tokens) {
  const size_t most = std::min<uint64_t>({source.place, tokens.size(), kLongestMatch});
  size_t& length = source.matched;
  while (length < most && token_at(source, source.place - 1 - length, tokens) == tokens[tokens.size() - 1 - length])
    ++length;
  if (length > source_.matched) source_ = source;
}

/// Takes in the last of `tokens`.
void Lookup::extend(std::span<const Token> tokens) {
  if (size_t& matched = source_.matched; matched > 0) {
    const Token predicted = token_at(source_, source_.place++, tokens);
    const bool hit = predicted == tokens.back();
    rate(matched).record(hit);
    // After one token of a long copy is replaced, the copy usually goes on.
    matched = hit                                                       ? std::min(matched + 1, kLongestMatch)
              : matched >= kLongCopy && predicted != AnswerIndex::kNone ? 1
                                                                        : 0;
  }
  seen_ = tokens.size();
  for (const size_t run : {12, 6, 3, 2}) {
    if (run <= seen_) consider({false, std::exchange(followers_[hash_of_run(tokens.last(run))], seen_)}, tokens);
  }
}

void Lookup::search_answers(std::span<const Token> tokens) {
  for (const size_t run : AnswerIndex::kRuns) {
    if (const auto place = run <= tokens.size() ? answers_.find(owner_, tokens.last(run)) : std::nullopt)
      consider({true, *place}, tokens);
  }
}

void Lookup::propose(std::span<const Token> tokens, size_t most, Draft& draft) {
  while (seen_ < tokens.size()) {
    extend(tokens.first(seen_ + 1));
    search_answers(tokens.first(seen_));
  }
  for (size_t i = 0; source_.matched > 0 && i < most; ++i) {
    const uint64_t place = source_.place + i;
    const bool repeats_draft = !source_.is_earlier_answer && place >= tokens.size();
    const Token next = repeats_draft ? draft.tokens[place - tokens.size()] : token_at(source_, place, tokens);
    if (next == AnswerIndex::kNone) return;
    draft.tokens.push_back(next);
    draft.chances.push_back(rate(source_.matched + i).value());
  }
}

}  // namespace infer
