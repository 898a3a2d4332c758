#include "engine/sampler_settings.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "sample/sampler_names.h"

namespace infer {
namespace {

void require_range(bool holds, std::string_view name, auto value, std::string_view range) {
  if (!holds) throw UsageError("{} is {}; it must be {}", name, value, range);
}

void require_fraction(std::string_view name, float value) {
  require_range(value >= 0 && value <= 1, name, value, "from 0 to 1");
}

void require_at_least(std::string_view name, auto value, int least) {
  require_range(std::isfinite(value) && value >= static_cast<decltype(value)>(least), name, value,
                str("{} or more", least));
}

size_t checked_window(std::string_view name, int last_n) {
  require_at_least(name, last_n, -1);
  return last_n < 0 ? SIZE_MAX : static_cast<size_t>(last_n);
}

std::vector<std::pair<Token, float>> checked_biases(const Sampling& sampling, const Tokenizer& tokenizer) {
  constexpr size_t kMostTextBytes = 64 << 10;
  std::vector<std::pair<Token, float>> biases = sampling.logit_bias;
  size_t bytes = 0;
  for (const auto& [text, bias] : sampling.text_bias) {
    if ((bytes += text.size() + 1) > kMostTextBytes)
      throw UsageError("the texts of the logit bias have more than {} bytes", kMostTextBytes);
    for (const Token token : tokenizer.encode(text, {.add_special = false, .parse_special = false}))
      biases.emplace_back(token, bias);
  }
  for (const auto& [token, bias] : biases) {
    check_token(token, tokenizer, "logit bias");
    require_range(!std::isnan(bias), "a logit bias", bias, "a number");
  }
  for (const Token token : tokenizer.suppressed()) biases.emplace_back(token, -INFINITY);
  return biases;
}

DrySettings checked_dry(const Sampling& sampling, const Tokenizer& tokenizer) {
  constexpr size_t kMostBreakers = 256;
  constexpr size_t kLongestBreaker = 256;
  require_range(std::isfinite(sampling.dry_multiplier), "the DRY multiplier", sampling.dry_multiplier, "finite");
  require_at_least("the DRY base", sampling.dry_base, 1);
  require_at_least("dry-allowed-length", sampling.dry_allowed_length, 0);
  std::vector<std::string> breakers = sampling.dry_sequence_breakers;
  if (breakers.size() > kMostBreakers ||
      std::ranges::any_of(breakers, [](const std::string& each) { return each.size() > kLongestBreaker; }))
    throw UsageError("DRY may have {} sequence breakers of {} bytes", kMostBreakers, kLongestBreaker);
  std::erase(breakers, "");
  return {.multiplier = sampling.dry_multiplier,
          .base = sampling.dry_base,
          .allowed_length = static_cast<size_t>(sampling.dry_allowed_length),
          .window = checked_window("dry-penalty-last-n", sampling.dry_penalty_last_n),
          .breakers = std::move(breakers),
          .piece = [&tokenizer](Token token) { return tokenizer.piece(token); }};
}

}  // namespace

void check_token(Token token, const Tokenizer& tokenizer, std::string_view where) {
  if (token >= 0 && token < std::ssize(tokenizer)) return;
  throw UsageError("the {} has the token {}, but ids run from 0 to {}", where, token, tokenizer.size() - 1);
}

SamplerSettings checked_settings(const Sampling& sampling, const Tokenizer& tokenizer) {
  require_at_least("the temperature", sampling.temperature, 0);
  require_fraction("top-p", sampling.top_p);
  require_fraction("min-p", sampling.min_p);
  require_at_least("typical-p", sampling.typical_p, 0);
  require_fraction("the XTC probability", sampling.xtc_probability);
  require_fraction("the XTC threshold", sampling.xtc_threshold);
  require_range(sampling.repeat_penalty >= FLT_MIN && sampling.repeat_penalty <= FLT_MAX, "the repeat penalty",
                sampling.repeat_penalty, "above 0");
  require_range(std::isfinite(sampling.presence_penalty), "the presence penalty", sampling.presence_penalty, "finite");
  require_range(std::isfinite(sampling.frequency_penalty), "the frequency penalty", sampling.frequency_penalty,
                "finite");
  for (const Token token : sampling.stop_tokens) check_token(token, tokenizer, "list of stop tokens");
  return {.logit_bias = checked_biases(sampling, tokenizer),
          .penalty_window = checked_window("repeat-last-n", sampling.repeat_last_n),
          .repeat_penalty = sampling.repeat_penalty,
          .presence_penalty = sampling.presence_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .dry = checked_dry(sampling, tokenizer),
          .top_k = static_cast<size_t>(std::max(sampling.top_k, 0)),
          .typical_p = sampling.typical_p,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .xtc_probability = sampling.xtc_probability,
          .xtc_threshold = sampling.xtc_threshold,
          .temperature = sampling.temperature,
          .seed = sampling.seed,
          .stages = stages_named(sampling.samplers)};
}

}  // namespace infer
