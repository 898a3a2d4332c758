#include "sample/sampler.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "sample/grammar/matcher.h"

namespace infer {
namespace {

/// Loops over runs of a fixed length are vectorized at any optimization level that vectorizes.
constexpr size_t kRun = 32;

bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

bool any_in_run(const float* run, const auto& holds) {
  int found = 0;
  for (size_t i = 0; i < kRun; ++i) found |= holds(run[i]) ? 1 : 0;
  return found != 0;
}

/// SplitMix64's output function.
uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// In (0, 1). A function of the position, so that a draw which is made again or not at all changes no other.
double uniform(uint64_t seed, size_t position, int32_t token) {
  const uint64_t counter = (position << 32 | static_cast<uint32_t>(token)) + 1;
  return (static_cast<double>(scramble(scramble(seed) + counter * 0x9e3779b97f4a7c15) >> 12) + 0.5) * 0x1p-52;
}

}  // namespace

void select_largest(std::span<const float> logits, size_t count, std::vector<Candidate>& best) {
  best.clear();
  count = std::min(count, logits.size());
  if (count == 0) return;
  for (size_t i = 0; i < count; ++i) best.push_back({static_cast<int32_t>(i), logits[i]});
  std::ranges::make_heap(best, ranks_before);  // the worst is in front
  for (size_t first = count; first < logits.size(); first += kRun) {
    const size_t end = std::min(first + kRun, logits.size());
    const float bar = best.front().logit;
    if (end == first + kRun && !any_in_run(&logits[first], [bar](float logit) { return logit > bar; })) continue;
    for (size_t i = first; i < end; ++i) {
      if (logits[i] <= best.front().logit) continue;
      std::ranges::pop_heap(best, ranks_before);
      best.back() = {static_cast<int32_t>(i), logits[i]};
      std::ranges::push_heap(best, ranks_before);
    }
  }
  std::ranges::sort_heap(best, ranks_before);
}

bool all_finite(std::span<const float> logits) {
  const auto is_bad = [](float logit) { return !(std::abs(logit) <= FLT_MAX); };
  for (; logits.size() >= kRun; logits = logits.subspan(kRun)) {
    if (any_in_run(logits.data(), is_bad)) return false;
  }
  return std::ranges::none_of(logits, is_bad);
}

double log_sum_exp(std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

int32_t Sampler::choose(std::span<const float> logits, std::span<const int32_t> history) {
  return choose_among(adjust(logits, history), {}, history.size());
}

int32_t Sampler::choose(std::span<const float> logits, std::span<const int32_t> history, grammar::Matcher& matcher) {
  logits = adjust(logits, history);
  allowed_.clear();
  // A mask costs most where nearly everything is allowed, as in a string. There, the likeliest tokens are enough.
  constexpr size_t kSpare = 16;
  const size_t deciding = settings_.temperature == 0 ? 1 : settings_.top_k;
  select_largest(logits, deciding == 0 ? 0 : 2 * deciding + kSpare, candidates_);
  for (size_t i = 0; i < candidates_.size() && allowed_.size() < deciding; ++i) {
    if (matcher.allows(candidates_[i].token)) allowed_.push_back(candidates_[i].token);
  }
  std::ranges::sort(allowed_);
  if (deciding == 0 || allowed_.size() < deciding) {
    allowed_.clear();
    for (int32_t first = 0; uint64_t bits : matcher.mask()) {
      for (; bits != 0; bits &= bits - 1) allowed_.push_back(first + std::countr_zero(bits));
      first += 64;
    }
  }
  if (allowed_.empty()) throw Error("the model has no token that the grammar allows next");
  allowed_logits_.resize(allowed_.size());
  std::ranges::transform(allowed_, allowed_logits_.begin(), [&](int32_t token) { return logits[token]; });
  return choose_among(allowed_logits_, allowed_, history.size());
}

size_t Sampler::deciding_logits() const {
  if (!settings_.logit_bias.empty() || penalizes()) return 0;
  return settings_.temperature == 0 ? 1 : settings_.top_k;
}

int32_t Sampler::choose_among(std::span<const float> logits, std::span<const int32_t> tokens, size_t position) {
  settings_.temperature == 0 ? select_largest(logits, 1, candidates_) : shortlist(logits);
  for (size_t i = 0; !tokens.empty() && i < candidates_.size(); ++i)
    candidates_[i].token = tokens[candidates_[i].token];
  return settings_.temperature == 0 ? candidates_.front().token : draw(position);
}

bool Sampler::penalizes() const {
  return settings_.repeat_penalty != 1 || settings_.presence_penalty != 0 || settings_.frequency_penalty != 0;
}

std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const int32_t> history) {
  if (settings_.logit_bias.empty() && !penalizes()) return logits;

  adjusted_.assign(logits.begin(), logits.end());
  const auto set = [&](int32_t token, double logit) {
    adjusted_[token] = static_cast<float>(std::clamp<double>(logit, -FLT_MAX, FLT_MAX));
  };
  for (const auto& [token, bias] : settings_.logit_bias) {
    if (token < std::ssize(logits)) set(token, double{adjusted_[token]} + bias);
  }

  history = history.last(penalizes() ? std::min(history.size(), settings_.penalty_window) : 0);
  recent_.assign(history.begin(), history.end());
  std::ranges::sort(recent_);
  for (auto first = recent_.begin(); first != recent_.end();) {
    const auto end = std::upper_bound(first, recent_.end(), *first);
    const double logit = adjusted_[*first];
    set(*first, (logit > 0 ? logit / settings_.repeat_penalty : logit * settings_.repeat_penalty) -
                    settings_.presence_penalty - settings_.frequency_penalty * static_cast<double>(end - first));
    first = end;
  }
  return adjusted_;
}

/// Leaves the survivors of top-k, top-p and min-p in candidates_, the most likely first.
void Sampler::shortlist(std::span<const float> logits) {
  if (settings_.top_k > 0) {
    select_largest(logits, settings_.top_k, candidates_);
  } else {
    candidates_.clear();
    for (size_t i = 0; i < logits.size(); ++i) candidates_.push_back({static_cast<int32_t>(i), logits[i]});
    std::swap(candidates_.front(), *std::ranges::min_element(candidates_, ranks_before));
  }
  const double peak = candidates_.front().logit;
  const auto weight = [peak](const Candidate& candidate) { return std::exp(candidate.logit - peak); };

  double least = settings_.min_p;  // of a weight
  double wanted = 0;
  if (settings_.top_p < 1) {
    double total = 0;
    for (const Candidate& candidate : candidates_) total += weight(candidate);
    wanted = settings_.top_p * total;
    // All those below this weigh too little together to reach into the nucleus, so they need no sorting.
    least = std::max(least, (total - wanted) / static_cast<double>(candidates_.size()));
  }
  const double lowest = peak + std::log(std::min(least, 1.0));
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.logit < lowest; });
  if (settings_.top_p >= 1) return;

  std::ranges::sort(candidates_, ranks_before);
  size_t kept = 0;
  for (double sum = 0; kept < candidates_.size() && (kept == 0 || sum < wanted);) sum += weight(candidates_[kept++]);
  candidates_.resize(kept);
}

/// The largest logit after adding Gumbel noise is a draw from the softmax. Each token has its own noise, so two models
/// with similar logits usually draw the same token, which makes a draft model useful when sampling.
int32_t Sampler::draw(size_t position) const {
  const double peak = candidates_.front().logit;
  const auto noisy = [&](const Candidate& candidate) {
    return (candidate.logit - peak) / settings_.temperature -
           std::log(-std::log(uniform(settings_.seed, position, candidate.token)));
  };
  std::pair<double, int32_t> best = {-INFINITY, 0};
  for (const Candidate& candidate : candidates_) best = std::max(best, {noisy(candidate), candidate.token});
  return best.second;
}

}  // namespace infer
