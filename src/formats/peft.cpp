#include "formats/peft.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/pattern.h"

namespace infer::peft {

void refuse_variants(const Config& config) {
  if (config.text("peft_type").value_or("LORA") != "LORA") throw config.unsupported("peft_type", "LORA");
  if (config.text("bias").value_or("none") != "none") throw config.unsupported("bias", "none");
  // Variants are many, and each release adds some. They are switched on by keys of two forms, or by these.
  constexpr std::array kVariants = {"lora_bias",         "modules_to_save",         "target_parameters",
                                    "layer_replication", "trainable_token_indices", "alora_invocation_tokens"};
  constexpr std::array kHarmless = {"use_rslora", "megatron_config", "eva_config"};
  for (const std::string& key : config.keys()) {
    const bool is_variant =
        key.starts_with("use_") || key.ends_with("_config") || std::ranges::count(kVariants, key) > 0;
    if (is_variant && std::ranges::count(kHarmless, key) == 0 && config.is_set(key)) throw config.unsupported(key);
  }
  // These take the adapter's start out of the base's weights, or round those.
  if (!config.is_text("init_lora_weights")) return;
  for (const char* method : {"pissa", "olora", "corda", "astra", "lora_ga", "loftq"}) {
    if (config.text("init_lora_weights")->starts_with(method)) throw config.unsupported("init_lora_weights");
  }
}

std::vector<double> scales_of(const Config& config, const std::vector<std::pair<std::string, size_t>>& modules) {
  const double usual = config.number("lora_alpha").value_or(8);
  const bool is_stabilized = config.flag("use_rslora") == true;
  std::vector<double> scales;
  try {
    std::vector<std::pair<Pattern, double>> alphas;
    if (const std::optional<Config> patterns = config.section("alpha_pattern")) {
      for (const std::string& key : patterns->keys())
        alphas.emplace_back(Pattern(str(R"(^(.*\.)?({})$)", key)), patterns->required_number(key));
    }
    for (const auto& [name, rank] : modules) {
      auto own = alphas.begin();
      while (own != alphas.end() && !own->first.is_in(name)) ++own;
      scales.push_back((own != alphas.end() ? own->second : usual) / (is_stabilized ? std::sqrt(rank) : rank));
    }
  } catch (const Error&) {
    throw config.unsupported("alpha_pattern", "numbers by regular expressions that match quickly");
  }
  return scales;
}

}  // namespace infer::peft
