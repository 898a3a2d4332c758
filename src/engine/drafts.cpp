#include "engine/drafts.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cache/page_cache.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// What each further token adds to the time of a step, as a share of a step of one.
constexpr double kTokenCost = 0.2;
/// Hit rates are noisy, so a draft must promise at least this.
constexpr double kLeastSpeedup = 1.1;

/// Lengths of the runs that are indexed, longest first.
constexpr std::array<size_t, 3> kRuns = {6, 3, 2};

uint64_t hash_of(std::span<const Token> run) {
  uint64_t hash = run.size();
  for (const Token token : run) hash = (hash + static_cast<uint64_t>(token)) * 0x9e3779b97f4a7c15;
  return hash;
}

}  // namespace

DraftPlan plan_draft(std::span<const double> chances, double guess_cost) {
  DraftPlan best;
  double all_right = 1;
  double tokens = 1;
  for (size_t length = 1; length <= chances.size(); ++length) {
    tokens += all_right *= chances[length - 1];
    const double speedup = tokens / (1 + static_cast<double>(length) * (kTokenCost + guess_cost));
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

void Lookup::guess(std::span<const Token> tokens, size_t length, std::vector<Token>& draft) const {
  for (size_t from = source_; from < source_ + length; ++from) {
    const Token next = from < tokens.size() ? tokens[from] : draft[from - tokens.size()];
    draft.push_back(next);
  }
}

DraftModel::DraftModel(std::shared_ptr<const LoadedModel> model, const LoadedModel& target, EngineOptions options)
    : model_(std::move(model)),
      vocabulary_(std::min(model_->tokenizer.size(), target.tokenizer.size())),
      guess_cost_(static_cast<double>(matrix_bytes(model_->network.graph)) / matrix_bytes(target.network.graph)) {
  if (!same_vocabulary(model_->tokenizer, target.tokenizer)) {
    throw Error(
        "the draft model has another vocabulary ({} tokens against {}); choose a small model of the same family",
        model_->tokenizer.size(), target.tokenizer.size());
  }
  options.context_size = std::min(options.context_size, model_->network.context_length);
  if (options.gpu_layers != 0U) options.gpu_layers.reset();
  setup_ = set_up(*model_, std::move(options));
}

DraftPlan DraftModel::plan(std::span<const Token> tokens, size_t most) {
  if (tokens.size() > guessed_from_ && common_length(tokens, tokens_) >= guessed_from_) {
    for (size_t i = guessed_from_; i < std::min(tokens.size(), tokens_.size()); ++i) {
      rate_.record(tokens[i] == tokens_[i]);
      if (tokens[i] != tokens_[i]) break;
    }
    guessed_from_ = tokens_.size();
  }
  if (tokens.size() + most > setup_.options.context_size) return {};

  std::array<double, kLongestDraft> chances{};
  chances.fill(rate_.value());
  const DraftPlan best = plan_draft(std::span(chances).first(most), guess_cost_);
  // A model that has stopped guessing learns nothing, so it tries again now and then.
  constexpr size_t kLongestRest = 16;
  if (best.length == 0 && ++rests_ > kLongestRest) return {1, kLeastSpeedup};
  return best;
}

void DraftModel::guess(std::span<const Token> tokens, size_t length, Sampler& sampler, std::vector<Token>& draft,
                       const std::atomic<bool>* abandon) {
  batch_.abandon = abandon;
  rests_ = 0;
  evaluated_ = std::min({evaluated_, common_length(tokens, tokens_), tokens.size() - 1});
  tokens_.assign(tokens.begin(), tokens.end());
  guessed_from_ = tokens_.size();
  if (std::ranges::max(tokens) >= static_cast<Token>(vocabulary_)) return;
  while (draft.size() < length && evaluate_rest()) {
    const std::span<const float> logits = setup_.backend->read(model_->network.logits).first(vocabulary_);
    if (!all_finite(logits)) throw Error("the draft model's logits are not finite; its weights are damaged");
    tokens_.push_back(sampler.choose(logits, tokens_));
    draft.push_back(tokens_.back());
  }
}

bool DraftModel::evaluate_rest() {
  while (pages_.size() * kPageTokens < tokens_.size()) pages_.push_back(static_cast<uint32_t>(pages_.size()));
  setup_.backend->reserve_pages(pages_.size());
  while (evaluated_ < tokens_.size()) {
    const size_t count = std::min(tokens_.size() - evaluated_, setup_.options.batch_size);
    batch_.tokens.assign(&tokens_[evaluated_], &tokens_[evaluated_] + count);
    batch_.segments = {{0, count, evaluated_, pages_}};
    batch_.outputs.assign(evaluated_ + count == tokens_.size() ? 1 : 0, count - 1);
    setup_.backend->step(batch_);
    if (batch_.abandoned()) return false;
    evaluated_ += count;
  }
  return true;
}

}  // namespace infer
