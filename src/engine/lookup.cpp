#include "engine/lookup.h"

#include <algorithm>
#include <utility>

namespace infer {

Lookup::Lookup(std::span<const Token> prompt, const AnswerIndex& answers, const Digest& owner)
    : answers_(answers), owner_(owner) {
  while (seen_ < prompt.size()) extend(prompt.first(seen_ + 1));
  edit_end_ = 0;
  search_answers(prompt);
  // How a prompt repeats itself says little about its answer. The longer a copy is, the likelier it goes on,
  // and the more tokens it takes to see how often it does not.
  for (size_t matched = 0; matched <= kLongestMatch; ++matched) {
    const double misses = matched < kLongCopy ? 2.5 / (matched + 2.5) : 1.0 / (matched - 6);
    const HitRate assumed(1 - misses, std::max<size_t>(24, 6 * matched));
    for (auto& rates : rates_) rates[level_of(matched)] = assumed;
  }
}

Token Lookup::token_at(const Source& source, uint64_t place, std::span<const Token> tokens) const {
  return source.is_earlier_answer ? answers_.at(place) : place < tokens.size() ? tokens[place] : AnswerIndex::kNone;
}

size_t Lookup::match_length(const Source& source, std::span<const Token> tokens) const {
  const size_t most = std::min<uint64_t>({source.place, tokens.size(), kLongestCompared});
  size_t length = 0;
  while (length < most && token_at(source, source.place - 1 - length, tokens) == tokens[tokens.size() - 1 - length])
    ++length;
  return length;
}

/// Takes it if it matches more than the present one.
void Lookup::consider(Source source, std::span<const Token> tokens) {
  source.matched = match_length(source, tokens);
  if (source.matched > source_.matched) source_ = source;
}

/// After a small edit, a long copy usually goes on near where it broke off. Two tokens that agree there say as much as
/// many elsewhere.
void Lookup::look_past_edit(std::span<const Token> tokens) {
  for (Source near = broken_; near.place <= broken_.place + kLongestEdit && source_.matched < kLongCopy; ++near.place) {
    if (token_at(near, near.place, tokens) == AnswerIndex::kNone) return;
    const size_t length = match_length(near, tokens);
    near.matched = length >= 2 ? std::max(kLongCopy, broken_.matched / 4) : 2 * length;
    if (near.matched > source_.matched) source_ = near;
  }
}

/// Takes in the last of `tokens`.
void Lookup::extend(std::span<const Token> tokens) {
  seen_ = tokens.size();
  // What follows the end of an answer is another owner's.
  if (token_at(source_, source_.place, tokens) == AnswerIndex::kNone) source_ = {};
  if (size_t& matched = source_.matched; matched > 0) {
    const bool hit = token_at(source_, source_.place++, tokens) == tokens.back();
    rate(matched).record(hit);
    const bool ends_copy = !hit && matched > kLongCopy;
    if (ends_copy) {
      broken_ = source_;
      edit_end_ = seen_ + kLongestEdit;
    }
    matched = hit ? std::min(matched + 1, kLongestMatch) : ends_copy ? 1 : 0;  // one token may have been replaced
  }
  if (seen_ <= edit_end_) look_past_edit(tokens);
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
