#include "tools/flags/sampling_flags.h"

#include <charconv>
#include <random>

#include "base/error.h"
#include "base/strings.h"
#include "sample/sampler_names.h"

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

/// -1 asks for a random one. Any other negative seed stands for the one with the same 64 bits.
std::optional<uint64_t> parse_seed(std::string_view flag, const std::string& text) {
  if (text == "-1") return std::nullopt;
  const bool is_negative = text.starts_with('-');
  uint64_t size = 0;
  parse_value(flag, text.substr(is_negative ? 1 : 0), size);
  return is_negative ? -size : size;
}

/// With the escapes that llama.cpp reads in a sequence breaker. Any other backslash stays.
std::string parse_breaker(std::string_view text) {
  constexpr std::string_view kLetters = "nrt\\\"'";
  constexpr std::string_view kMeanings = "\n\r\t\\\"'";
  std::string breaker;
  for (; !text.empty(); text.remove_prefix(1)) {
    const size_t letter = text.size() > 1 && text[0] == '\\' ? kLetters.find(text[1]) : std::string_view::npos;
    uint8_t byte = 0;
    if (letter != std::string_view::npos) {
      breaker += kMeanings[letter];
      text.remove_prefix(1);
    } else if (text.starts_with("\\x") && text.size() >= 4 &&
               std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr == text.data() + 4) {
      breaker += static_cast<char>(byte);
      text.remove_prefix(3);
    } else {
      breaker += text[0];
    }
  }
  return breaker;
}

/// The flag that turns on a sampler of llama.cpp's that we lack.
void add_missing_sampler(Flags& flags, const std::string& spec, float off, bool (*is_off)(float)) {
  flags.add_reader(spec, str("Only {}, which is off", off), [=](auto flag, const std::string& text) {
    float value = 0;
    parse_value(flag, text, value);
    if (!is_off(value)) throw UsageError("{} is not supported; leave it out, or give it {}", flag, off);
  });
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
  add(flags, "--typical,--typical-p X", &Sampling::typical_p, "Keep the most typical until they exceed X; 1 is off");
  add(flags, "--xtc-probability X", &Sampling::xtc_probability, "How often XTC drops the most likely tokens");
  add(flags, "--xtc-threshold X", &Sampling::xtc_threshold, "Of those at least this likely, XTC keeps only the last");
  add(flags, "--repeat-penalty X", &Sampling::repeat_penalty, "Scale down the logits of recent tokens");
  add(flags, "--presence-penalty X", &Sampling::presence_penalty, "Subtract X from the logit of a recent token");
  add(flags, "--frequency-penalty X", &Sampling::frequency_penalty, "Subtract X for each recent occurrence");
  add(flags, "--repeat-last-n N", &Sampling::repeat_last_n, "How many tokens count as recent; -1 is all");
  add_dry(flags);
  add_order(flags);
  flags.add_reader("-l,--logit-bias ID+BIAS", "Add to a token's logit; ID-inf bans it. Repeatable",
                   [this](auto flag, const std::string& text) {
                     const auto bias = parse_bias(flag, text);
                     changes_.emplace_back([bias](Sampling& sampling) { sampling.logit_bias.push_back(bias); });
                   });
  flags.add_reader("-s,--seed N", "Default, or -1: random, and reported",
                   [this](auto flag, const std::string& text) { seed_ = parse_seed(flag, text); });
  add_missing(flags);
}

void SamplingFlags::add_dry(Flags& flags) {
  add(flags, "--dry-multiplier X", &Sampling::dry_multiplier, "Subtract X from a token that extends a repetition");
  add(flags, "--dry-base X", &Sampling::dry_base, "Multiply that by X for each further repeated token");
  add(flags, "--dry-allowed-length N", &Sampling::dry_allowed_length, "The longest repetition that costs nothing");
  add(flags, "--dry-penalty-last-n N", &Sampling::dry_penalty_last_n, "How many tokens DRY looks at; -1 is all");
  flags.add_reader("--dry-sequence-breaker TEXT", R"(A repetition ends at this text, or none. Repeatable (\n : " *))",
                   [this](auto /*flag*/, const std::string& text) {
                     if (!breakers_ || text == "none") breakers_.emplace();
                     if (text != "none") breakers_->push_back(parse_breaker(text));
                   });
}

void SamplingFlags::add_order(Flags& flags) {
  flags.add_reader("--samplers NAMES", str("Which apply, in order ({})", join(Sampling::default_samplers(), ";")),
                   [this](auto /*flag*/, const std::string& text) {
                     samplers_.emplace();
                     for (const std::string_view name : split(text, ';')) {
                       if (!name.empty()) samplers_->emplace_back(name);
                     }
                   });
  flags.add_reader("--sampler-seq,--sampling-seq LETTERS", "The same with a letter for each (edkypmxt)",
                   [this](auto /*flag*/, const std::string& text) { samplers_ = samplers_by_letter(text); });
}

void SamplingFlags::add_missing(Flags& flags) {
  flags.group("llama.cpp's other samplers");
  add_missing_sampler(flags, "--mirostat N", 0, [](float version) { return version == 0; });
  add_missing_sampler(flags, "--dynatemp-range X", 0, [](float range) { return range <= 0; });
  add_missing_sampler(flags, "--top-nsigma,--top-n-sigma X", -1, [](float sigmas) { return sigmas <= 0; });
  add_missing_sampler(flags, "--adaptive-target X", -1, [](float target) { return target < 0; });
  add_missing_sampler(flags, "--tfs X", 1, [](float mass) { return mass >= 1; });
  flags.add("--mirostat-lr,--mirostat-ent,--dynatemp-exp,--adaptive-decay X", unused_number_,
            "These tune the above, so they change nothing");
}

Sampling SamplingFlags::over(Sampling recommended) const {
  if (recommended.seed == 0) recommended.seed = std::random_device()();
  const float dry_base = recommended.dry_base;
  for (const auto& change : changes_) change(recommended);
  if (recommended.dry_base < 1) recommended.dry_base = dry_base;  // as in llama.cpp
  if (breakers_) recommended.dry_sequence_breakers = *breakers_;
  if (samplers_) recommended.samplers = *samplers_;
  recommended.seed = seed_.value_or(recommended.seed);
  return recommended;
}

}  // namespace infer::cli
