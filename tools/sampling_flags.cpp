#include "tools/sampling_flags.h"

#include <random>

#include "base/error.h"

namespace infer::cli {
namespace {

/// "15043+1.5", "15043-inf" or "15043=-2".
std::pair<Token, float> parse_bias(std::string_view flag, const std::string& text) {
  const size_t sign = text.find_first_of("+-=");
  if (sign == std::string::npos) throw UsageError("{} takes ID+BIAS or ID-BIAS, not {}", flag, quote(text));
  std::pair<Token, float> bias;
  parse_value(flag, text.substr(0, sign), bias.first);
  parse_value(flag, text.substr(text[sign] == '=' ? sign + 1 : sign), bias.second);
  return bias;
}

}  // namespace

template <class Number>
void SamplingFlags::add(Flags& flags, const std::string& spec, Number Sampling::*field, const std::string& help) {
  flags.add_reader(spec, str("{} ({})", help, Sampling{}.*field), [=, this](auto flag, const std::string& text) {
    Number value{};
    parse_value(flag, text, value);
    changes_.emplace_back([=](Sampling& sampling) { sampling.*field = value; });
  });
}

SamplingFlags::SamplingFlags(Flags& flags) {
  flags.group("Sampling (the model's own recommendation overrides these defaults)");
  add(flags, "--temp,--temperature X", &Sampling::temperature, "0 always takes the most likely token");
  add(flags, "--top-k N", &Sampling::top_k, "Keep the N most likely tokens; 0 is off");
  add(flags, "--top-p X", &Sampling::top_p, "Keep the fewest whose probabilities reach X; 1 is off");
  add(flags, "--min-p X", &Sampling::min_p, "Keep those at least X times as likely as the best; 0 is off");
  add(flags, "--repeat-penalty X", &Sampling::repeat_penalty, "Scale down the logits of recent tokens");
  add(flags, "--presence-penalty X", &Sampling::presence_penalty, "Subtract X from the logit of a recent token");
  add(flags, "--frequency-penalty X", &Sampling::frequency_penalty, "Subtract X for each recent occurrence");
  add(flags, "--repeat-last-n N", &Sampling::repeat_last_n, "How many tokens count as recent; -1 is all");
  flags.add_reader("-l,--logit-bias ID+BIAS", "Add to a token's logit; ID-inf bans it. Repeatable",
                   [this](auto flag, const std::string& text) {
                     const auto bias = parse_bias(flag, text);
                     changes_.emplace_back([bias](Sampling& sampling) { sampling.logit_bias.push_back(bias); });
                   });
  flags.add_reader("-s,--seed N", "Default, or -1: random, and reported", [this](auto flag, const std::string& text) {
    text == "-1" ? seed_.reset() : parse_value(flag, text, seed_);
  });
}

Sampling SamplingFlags::over(Sampling recommended) const {
  if (recommended.seed == 0) recommended.seed = std::random_device()();
  for (const auto& change : changes_) change(recommended);
  recommended.seed = seed_.value_or(recommended.seed);
  return recommended;
}

}  // namespace infer::cli
