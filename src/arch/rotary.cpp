#include "arch/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "arch/importer.h"
#include "arch/network.h"
#include "base/rounded_math.h"

namespace infer {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kDefaultBase = 10000;
constexpr uint32_t kLargestHead = 1 << 16;
constexpr std::string_view kYarnStrength = "rope.scaling.yarn_log_multiplier";
constexpr std::string_view kOriginal = "original_max_position_embeddings";

/// In single precision, as in training: at position 100,000 the last bit is a hundredth of a radian.
float frequency(double base, size_t pair, size_t features) {
  return 1 / math::pow(static_cast<float>(base), static_cast<float>(2 * pair) / static_cast<float>(features));
}

double yarn_magnitude(double factor, double strength = 1) {
  return factor <= 1 ? 1 : 1 + 0.1 * strength * std::log(factor);
}

double long_magnitude(double factor, size_t original_context) {
  return factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context));
}

void import_llama3(Importer& importer, const Config& scaling, double base, uint32_t head_size) {
  const double factor = scaling.required_number("factor");
  const double low = scaling.required_number("low_freq_factor");
  const double high = scaling.required_number("high_freq_factor");
  const double original = scaling.count("original_max_position_embeddings");
  std::vector<float> divisors;
  for (size_t pair = 0; pair < head_size / 2; ++pair) {
    const double turns = original * frequency(base, pair, head_size) / kTurn;
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  importer.add(Tensor::of_floats("rope_freqs.weight", {head_size / 2}, divisors));
}

void import_yarn(Importer& importer, const Config& scaling, const RotaryOptions& options) {
  const uint32_t context = importer.config().count("max_position_embeddings");
  const uint32_t original = scaling.optional_count("original_max_position_embeddings").value_or(context);
  const double factor = scaling.number("factor").value_or(static_cast<double>(context) / original);
  importer.set("rope.scaling.type", std::string("yarn"));
  importer.set("rope.scaling.factor", static_cast<float>(factor));
  importer.set("rope.scaling.original_context_length", original);
  for (const auto& [key, usual] : {std::pair{"beta_fast", 32}, {"beta_slow", 1}}) {
    const double beta = scaling.number(key).value_or(0);
    if (beta != 0 && beta != usual) importer.set(str("rope.scaling.yarn_{}", key), static_cast<float>(beta));
  }
  const bool truncates = scaling.flag("truncate").value_or(true);
  if (!truncates || !options.yarn_truncates) importer.set("rope.scaling.yarn_truncate", truncates);

  const double own = scaling.number("mscale").value_or(0);
  const double all = scaling.number("mscale_all_dim").value_or(0);
  if (options.yarn_keeps_magnitude) return scaling.require("attention_factor", "1");
  const double magnitude =
      scaling.number("attention_factor")
          .value_or(own != 0 && all != 0 ? yarn_magnitude(factor, own) / yarn_magnitude(factor, all)
                                         : yarn_magnitude(factor));
  const bool scales_scores = options.yarn_scales_scores && all != 0;
  if (scales_scores) importer.set(kYarnStrength, static_cast<float>(0.1 * all));
  const double usual = scales_scores ? 1 : yarn_magnitude(factor);
  if (magnitude != usual) importer.set("rope.scaling.attn_factor", static_cast<float>(magnitude / usual));
}

void import_long(Importer& importer, const Config& scaling) {
  const Config& config = importer.config();
  const uint32_t original = config.number(kOriginal) ? config.count(kOriginal) : scaling.count(kOriginal);
  const double factor = scaling.number("factor").value_or(1.0 * config.count("max_position_embeddings") / original);
  const double usual = long_magnitude(factor, original);
  importer.set("rope.scaling.original_context_length", original);
  importer.set("rope.scaling.attn_factor", static_cast<float>(scaling.number("attention_factor").value_or(usual)));
  for (const char* length : {"long", "short"}) {
    const std::vector<float> divisors = scaling.numbers(str("{}_factor", length));
    importer.add(Tensor::of_floats(str("rope_factors_{}.weight", length), {divisors.size()}, divisors));
  }
}

/// Only the first pairs rotate, at the frequencies of the whole head.
void import_proportional(Importer& importer, const Config& scaling, double share, uint32_t head_size) {
  if (scaling.number("factor").value_or(1) != 1) throw scaling.unsupported("factor", "1");
  std::vector<float> divisors(static_cast<size_t>(share * head_size / 2), 1);
  divisors.resize(head_size / 2, 1e30F);
  importer.add(Tensor::of_floats("rope_freqs.weight", {divisors.size()}, divisors));
}

void import_local_base(Importer& importer, const std::optional<Config>& section) {
  double base = importer.config().number("rope_local_base_freq").value_or(kDefaultBase);
  if (section) {
    if (section->text("rope_type").value_or("default") != "default") throw section->unsupported("rope_type", "default");
    base = section->number("rope_theta").value_or(base);
  }
  importer.set("rope.freq_base_swa", static_cast<float>(base));
}

std::vector<float> frequencies(double base, size_t features, size_t head_size) {
  if (features % 2 != 0 || features > std::min<size_t>(head_size, kLargestHead))
    throw Error("RoPE cannot rotate {} features of heads of {}", features, head_size);
  if (base == 0) throw Error("the model's rotary base is 0, which cannot be");
  std::vector<float> all(features / 2);
  for (size_t pair = 0; pair < all.size(); ++pair) all[pair] = frequency(base, pair, features);
  return all;
}

void divide(RopeParameters& rope, const std::vector<float>& divisors) {
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    if (std::isnan(divisors[pair]) || divisors[pair] <= 0)
      throw Error("the model has a rotary factor of {}", divisors[pair]);
    rope.frequencies[pair] /= divisors[pair];
  }
}

double scaling_factor(const Network& network) {
  const double factor = network.number("rope.scaling.factor", network.number("rope.scale_linear", 1));
  return factor == 0 ? 1 : factor;  // how some converters write "none"
}

/// Slows the pairs that turn less than once in the original context, keeps those that turn 32 times, and blends
/// between.
void apply_yarn(const Network& network, double base, double factor, const RotaryOptions& options,
                RopeParameters& rope) {
  const double original = network.count("rope.scaling.original_context_length");
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_turning = [&](double turns) { return pairs * std::log(original / (turns * kTurn)) / std::log(base); };
  double first = pair_turning(network.number("rope.scaling.yarn_beta_fast", 32));
  double last = pair_turning(network.number("rope.scaling.yarn_beta_slow", 1));
  if (network.metadata().flag(network.key("rope.scaling.yarn_truncate")).value_or(options.yarn_truncates)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  if (first == last) last += 0.001;

  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double slowed = std::clamp((static_cast<double>(pair) - first) / (last - first), 0.0, 1.0);
    rope.frequencies[pair] = static_cast<float>(rope.frequencies[pair] * (1 - slowed + slowed / factor));
  }
  if (options.yarn_keeps_magnitude) return;
  const double strength = network.number(kYarnStrength, 0);
  const double usual =
      options.yarn_scales_scores && strength != 0 ? 1 : yarn_magnitude(factor) / yarn_magnitude(factor, strength);
  rope.magnitude *= static_cast<float>(network.number("rope.scaling.yarn_attn_factor", usual));
}

}  // namespace

void import_rope(Importer& importer, uint32_t head_size, const RotaryOptions& options) {
  const Config& config = importer.config();
  if (head_size > kLargestHead) throw config.unsupported("head_dim");
  const std::optional<Config> older = config.section("rope_scaling");
  std::optional<Config> newer = config.section("rope_parameters");
  if (newer && newer->is_section(options.section)) newer = newer->section(options.section);
  if (options.has_local_base) {
    import_local_base(importer, newer ? newer->section("sliding_attention") : newer);
    if (newer && (newer->mentions("full_attention") || newer->mentions("sliding_attention")))
      newer = newer->section("full_attention");
  }
  for (const auto& [key, section] : {std::pair{"rope_scaling", older}, {"rope_parameters", newer}}) {
    if (!section) continue;
    const bool untyped_factor = section->number("factor") && !section->text("rope_type") && !section->text("type");
    if (untyped_factor || section->mentions("full_attention")) throw config.unsupported(key);
  }
  const Config& scaling = older ? *older : newer ? *newer : config;
  const char* type_key = scaling.text("rope_type") ? "rope_type" : "type";
  const std::string type = older || newer ? scaling.text(type_key).value_or("default") : "default";
  const bool is_proportional = options.has_local_base && type == "proportional";
  double base = kDefaultBase;
  double share = 1;
  for (const Config* source : {&config, newer ? &std::as_const(*newer) : &config, &scaling}) {
    base = source->number("rope_theta").value_or(base);
    share = source->number("partial_rotary_factor").value_or(share);
    if (share != 1 && !((options.may_be_partial || is_proportional) && share > 0 && share < 1))
      throw source->unsupported("partial_rotary_factor", options.may_be_partial ? "up to 1" : "1");
  }
  const auto features = static_cast<uint32_t>(is_proportional ? head_size : head_size * share);
  importer.set("rope.dimension_count", features);
  importer.set(options.base_key, static_cast<float>(base));

  if (options.may_be_long && (type == "longrope" || type == "su" || type == "yarn")) {
    import_long(importer, scaling);
  } else if (is_proportional) {
    import_proportional(importer, scaling, share, head_size);
  } else if (type == "linear") {
    importer.set("rope.scaling.type", type);
    importer.set("rope.scaling.factor", static_cast<float>(scaling.required_number("factor")));
  } else if (type == "llama3") {
    import_llama3(importer, scaling, base, features);
  } else if (type == "yarn") {
    import_yarn(importer, scaling, options);
  } else if (type != "default") {
    throw scaling.unsupported(type_key, options.may_be_long ? "default, longrope" : "default, linear, llama3, yarn");
  }
}

void import_rope_sections(Importer& importer, std::vector<int32_t> usual) {
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const std::optional<Config> rotary = importer.config().section(key);
    const std::vector<float> given = rotary ? rotary->numbers("mrope_section") : std::vector<float>();
    for (size_t i = 0; i < std::min(given.size(), usual.size()); ++i)
      usual[i] = static_cast<int32_t>(std::clamp(given[i], 0.0F, 1e6F));
  }
  importer.set("rope.dimension_sections", usual);
}

std::shared_ptr<const RopeParameters> read_rope(Network& network, size_t head_size, Pairing pairing,
                                                const RotaryOptions& options) {
  const double base = network.number(options.base_key, kDefaultBase);
  RopeParameters rope{.frequencies = frequencies(base, network.count("rope.dimension_count", head_size), head_size),
                      .magnitude = static_cast<float>(network.number("rope.scaling.attn_factor", 1)),
                      .neighbours = pairing == Pairing::neighbours};
  const size_t pairs = rope.frequencies.size();
  divide(rope, network.optional_floats("rope_freqs.weight", {pairs}));
  const std::vector<int64_t> sections = network.metadata().integers(network.key("rope.dimension_sections"));
  if (sections.size() >= 3 && network.wants_coordinates()) {
    // The three axes take turns, each until its section is used up. The time takes the rest.
    for (size_t i = 0; i < pairs; ++i) rope.axes.push_back(static_cast<int64_t>(i / 3) < sections[i % 3] ? i % 3 : 0);
  }

  const std::string type = network.metadata().text(network.key("rope.scaling.type")).value_or("linear");
  if (options.may_be_long && network.has("rope_factors_long.weight")) {
    RopeParameters longer = rope;
    divide(longer, network.floats("rope_factors_long.weight", {pairs}));
    divide(rope, network.floats("rope_factors_short.weight", {pairs}));
    rope.long_frequencies = longer.frequencies;
    rope.original_context = network.count("rope.scaling.original_context_length");
    const double factor = 1.0 * network.count("context_length") / rope.original_context;
    rope.magnitude =
        static_cast<float>(network.number("rope.scaling.attn_factor", long_magnitude(factor, rope.original_context)));
  } else if (type == "linear") {
    divide(rope, std::vector(pairs, static_cast<float>(scaling_factor(network))));
  } else if (type == "yarn") {
    apply_yarn(network, base, scaling_factor(network), options, rope);
  } else if (type != "none") {
    throw Error("the rotary scaling {} is not supported here; linear, Llama 3's and YaRN are", quote(type));
  }
  return std::make_shared<const RopeParameters>(std::move(rope));
}

std::shared_ptr<const RopeParameters> read_local_rope(Network& network, size_t head_size) {
  return std::make_shared<const RopeParameters>(
      RopeParameters{frequencies(network.number("rope.freq_base_swa", kDefaultBase),
                                 network.count("rope.dimension_count_swa", head_size), head_size)});
}

RopeParameters plain_rope(double base, size_t features, Pairing pairing) {
  return {.frequencies = frequencies(base, features, features), .neighbours = pairing == Pairing::neighbours};
}

std::shared_ptr<const RopeParameters> for_groups(const RopeParameters& rope, size_t group) {
  const auto delayed = std::make_shared<RopeParameters>(rope);
  delayed->delay = group - 1;
  return delayed;
}

double yarn_score_factor(const Network& network) {
  return std::pow(yarn_magnitude(scaling_factor(network), network.number(kYarnStrength, 0) / 0.1), 2);
}

}  // namespace infer
