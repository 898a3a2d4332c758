#include "arch/unread_keys.h"

#include <algorithm>

#include "base/error.h"

namespace infer {
namespace {

/// Converters write these whether the model needs them or not, and no value of them changes its answers to text.
constexpr std::string_view kIdleKeys[] = {
    // They repeat the shapes of tensors, which are checked.
    "attention.head_count_kv", "attention.q_lora_rank", "attention.value_length", "attention.value_length_swa",
    // They belong to a kind of norm, or to a feature, that has no tensor or key to switch it on.
    "attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon", "attention.temperature_length",
    // In a text, M-RoPE's sections all have the same position.
    "rope.dimension_sections", "rope.section_order",
    // The type of scaling decides whether these apply.
    "rope.scale_linear", "rope.scaling.factor", "rope.scaling.finetuned", "rope.scaling.original_context_length",
    "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_log_multiplier", "rope.scaling.yarn_truncate"};

/// Zero switches these off.
constexpr std::string_view kKeysOffAtZero[] = {
    "attention.clamp_kqv",      "attention.max_alibi_bias",    "attention.scale",   "attention.shared_kv_layers",
    "attention.sliding_window", "attention.temperature_scale", "rope.scaling.alpha"};

class FamilyKeys {
 public:
  FamilyKeys(const Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + "."), scaling_(metadata.text(prefix_ + "rope.scaling.type")) {}

  const std::string& prefix() const { return prefix_; }

  bool changes_nothing(const std::string& name) const {
    if (std::ranges::count(kIdleKeys, name) > 0) return true;
    if (std::ranges::count(kKeysOffAtZero, name) > 0 && number(name) == 0) return true;
    if (name == "attention.sliding_window") return number(name) >= number("context_length");
    if (name == "rope.freq_base_swa") return number(name) == number("rope.freq_base");
    // A negative one asks for the default, which is 1.
    if (name == "rope.scaling.yarn_ext_factor") return scaling_ != "yarn" || number(name) == 1 || number(name) < 0;
    return false;
  }

  /// A factor alone is linear scaling, but beside one of YaRN's keys it could be either.
  void require_whole_scaling() const {
    const double factor = number("rope.scaling.factor");
    if (scaling_ == "yarn" && factor == 0) throw Error("the model lacks the key {}rope.scaling.factor", prefix_);
    const bool hints_at_yarn =
        number("rope.scaling.original_context_length") != 0 || number("rope.scaling.yarn_beta_fast") != 0;
    if (!scaling_ && factor > 1 && hints_at_yarn) throw Error("the model lacks the key {}rope.scaling.type", prefix_);
  }

  /// A converter writes no base if config.json has none, and transformers then takes 10,000. That is so for Gemma 2
  /// and for early models. Those with a vocabulary as large as Llama 3's all have a base of their own.
  void require_base() const {
    constexpr std::string_view kEarlyFamilies[] = {"llama.", "phi3.", "qwen2.", "qwen3."};
    constexpr size_t kLargeVocabulary = 100000;
    const bool is_early = std::ranges::count(kEarlyFamilies, prefix_) > 0 &&
                          metadata_.texts("tokenizer.ggml.tokens").size() < kLargeVocabulary;
    if (!metadata_.contains(prefix_ + "rope.freq_base") && !is_early && prefix_ != "gemma2." &&
        prefix_ != "clip.vision.")
      throw Error("the model lacks the key {}rope.freq_base", prefix_);
  }

 private:
  double number(const std::string& name) const { return metadata_.number(prefix_ + name).value_or(0); }

  const Metadata& metadata_;
  std::string prefix_;
  std::optional<std::string> scaling_;
};

}  // namespace

void refuse_unread_keys(const Metadata& metadata, const std::string& architecture, const std::set<std::string>& read) {
  const FamilyKeys keys(metadata, architecture);
  keys.require_whole_scaling();
  if (read.contains("rope.freq_base")) keys.require_base();
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with("prism.hadamard."))
      throw Error("the model's weights are stored in a Hadamard basis ({}), which is not supported", quote(key));
    if (!key.starts_with(keys.prefix())) continue;
    const std::string name = key.substr(keys.prefix().size());
    if (!name.starts_with("rope.") && !name.starts_with("attention.")) continue;
    if (read.contains(name) || keys.changes_nothing(name)) continue;
    throw Error("the key {} is not supported in a {} model, which would run wrongly without it", quote(key),
                architecture);
  }
}

}  // namespace infer
