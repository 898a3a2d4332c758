#include "engine/drafts.h"

#include <algorithm>
#include <utility>

namespace infer {
namespace {

/// What each further token adds to the time of a step, as a share of a step of one.
constexpr double kTokenCost = 0.2;

/// Lengths of the runs that are indexed, longest first.
constexpr std::array<size_t, 3> kRuns = {6, 3, 2};

uint64_t hash_of(std::span<const Token> run) {
  uint64_t hash = run.size();
  for (const Token token : run) hash = (hash + static_cast<uint64_t>(token)) * 0x9e3779b97f4a7c15;
  return hash;
}

}  // namespace

DraftPlan plan_draft(std::span<const double> chances, double draft_cost) {
  DraftPlan best;
  double all_right = 1;
  double tokens = 1;
  for (size_t length = 1; length <= chances.size(); ++length) {
    tokens += all_right *= chances[length - 1];
    const double speedup = tokens / (1 + static_cast<double>(length) * (kTokenCost + draft_cost));
    if (speedup > std::max(best.speedup, kLeastSpeedup)) best = {length, speedup};
  }
  return best;
}

Lookup::Lookup(std::span<const Token> prompt) {
  while (seen_ < prompt.size()) extend(prompt.first(seen_ + 1));
  // How a prompt repeats itself says little about its answer.
  for (size_t matched = 0; matched < rates_.size(); ++matched) rates_[matched] = HitRate(matched / (matched + 3.0));
}

/// Takes in the last of `tokens`.
void Lookup::extend(std::span<const Token> tokens) {
  const bool hit = matched_ > 0 && tokens[source_] == tokens.back();
  if (matched_ > 0) rates_[matched_].record(hit);
  // After one token of a long copy is replaced, the copy usually goes on.
  matched_ = hit ? std::min(matched_ + 1, kLongestMatch) : matched_ == kLongestMatch ? 1 : 0;
  ++source_;
  seen_ = tokens.size();

  for (const size_t run : kRuns) {
    if (run > seen_) continue;
    const size_t earlier = std::exchange(followers_[hash_of(tokens.last(run))], seen_);
    size_t length = 0;
    while (length < std::min(earlier, kLongestMatch) && tokens[earlier - 1 - length] == tokens[seen_ - 1 - length]) {
      ++length;
    }
    if (length <= matched_) continue;
    source_ = earlier;
    matched_ = length;
  }
}

DraftPlan Lookup::plan(std::span<const Token> tokens, size_t most) {
  while (seen_ < tokens.size()) extend(tokens.first(seen_ + 1));
  if (matched_ == 0) return {};
  std::array<double, kLongestDraft> chances{};
  for (size_t i = 0; i < most; ++i) chances[i] = rates_[std::min(matched_ + i, kLongestMatch)].value();
  return plan_draft(std::span(chances).first(most), 0);
}

void Lookup::draft(std::span<const Token> tokens, size_t length, std::vector<Token>& draft) const {
  for (size_t from = source_; from < source_ + length; ++from) {
    const Token next = from < tokens.size() ? tokens[from] : draft[from - tokens.size()];
    draft.push_back(next);
  }
}

}  // namespace infer
