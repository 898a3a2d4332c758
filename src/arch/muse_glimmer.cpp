// Muse Glimmer: gated attention, a norm before and after each half of a layer, and RoPE only in the layers with a
// window.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

constexpr size_t kGlimmerPeriod = 4;
constexpr float kPostNormEpsilon = 1e-8F;
constexpr std::string_view kPostNormKey = "attention.post_norm_epsilon";

/// The last layer has no window, and nor has every fourth before it.
std::vector<bool> glimmer_windows(const Importer& importer) {
  const Config& config = importer.config();
  std::vector<bool> pattern = layers_of_type(importer, "sliding_attention", kGlimmerPeriod);
  const std::vector<float> bases = config.numbers("layer_rope_theta");
  for (size_t layer = 0; layer < pattern.size(); ++layer) {
    const bool is_usual = (pattern.size() - 1 - layer) % kGlimmerPeriod != 0;
    if (!config.is_set("layer_types")) pattern[layer] = is_usual;
    if (pattern[layer] != (layer < bases.size() ? bases[layer] != 0 : is_usual))
      throw config.unsupported("layer_rope_theta", "0 for the layers without a window, and for no others");
  }
  return pattern;
}

void take_glimmer_matrices(Importer& importer) {
  take_interleaved_heads(importer);
  importer.take("layers.#.self_attn.gate_proj", "blk.#.attn_gate");
}

void import_muse_glimmer(Importer& importer) {
  importer.assume(R"({"head_dim": 128, "rms_norm_eps": 1e-5, "post_norm_eps": 1e-8, "sliding_window": 2048,
      "final_logit_softcapping": 20, "qk_scale_factor": 3.87, "output_multiplier": 0.19611613513818404})");
  const Config& config = importer.config();
  config.require("hidden_activation", R"("silu")");
  const uint32_t head_size = import_sizes(importer);
  import_rope(importer, head_size);
  importer.copy_count("sliding_window", "attention.sliding_window");
  importer.set("attention.sliding_window_pattern", glimmer_windows(importer));
  importer.copy_number("final_logit_softcapping", "final_logit_softcapping");
  importer.copy_number("output_multiplier", "logit_scale");
  if (config.differs("post_norm_eps", "1e-8")) importer.copy_number("post_norm_eps", kPostNormKey);

  take_glimmer_matrices(importer);
  importer.take("layers.#.input_layernorm", "blk.#.attn_norm", plus_one);
  importer.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm", plus_one);
  importer.take("layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm", plus_one);
  importer.take("layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm", plus_one);
  import_usual_names(importer);
  importer.repeat_tied_head();
  // The heads' norms have no weights, so GGUF's hold the queries' scale.
  for (const auto& [name, gain] : {std::pair{"q", config.required_number("qk_scale_factor")}, {"k", 1.0}}) {
    const Tensor gains = Tensor::of_floats("", {head_size}, std::vector(head_size, static_cast<float>(gain)));
    for (uint32_t layer = 0; layer < importer.layers(); ++layer)
      importer.add(str("blk.{}.attn_{}_norm.weight", layer, name), gains);
  }
}

Value build_muse_glimmer(Network& net) {
  const Heads heads = net.heads();
  const size_t width = net.count("embedding_length");
  const auto rope = read_rope(net, heads.size, Pairing::neighbours);
  const auto post_norm = [&](std::string_view gain, Value branch) {
    return net.rms_norm(branch, net.floats(gain, {width}), net.number(kPostNormKey, kPostNormEpsilon));
  };

  Value x = net.embed_tokens();
  x = net.unit_norm(x, width);
  net.for_each_layer([&] {
    const bool has_window = net.is_set_for_layer("attention.sliding_window_pattern", kGlimmerPeriod);
    const size_t window = net.count("attention.sliding_window");
    const Value normed = net.rms_norm("attn_norm", x);
    QueryKeyValue projected = net.norm_heads(net.project_heads(normed, heads), heads);
    if (has_window) projected = net.rotate(projected, heads, rope);
    const Value attended = net.attend(projected, heads, {has_window ? window : 0});
    const Value gated =
        net.add(Elementwise{net.linear("attn_gate", normed, net.width(attended)), Activation::sigmoid, 1, attended});
    x = net.sum(post_norm("post_attention_norm.weight", net.linear("attn_output", gated, width)), x);
    const Value inner = net.gated(net.rms_norm("ffn_norm", x), Activation::silu);
    x = net.sum(post_norm("post_ffw_norm.weight", net.linear("ffn_down", inner, width)), x);
  });
  return net.logits(net.rms_norm("output_norm", x), net.number("logit_scale"), net.number("final_logit_softcapping"));
}

}  // namespace

Family muse_glimmer_family() {
  return {.name = "muse-glimmer",
          .model_types = {"muse_glimmer_text"},
          .import = import_muse_glimmer,
          .build = build_muse_glimmer,
          .take_matrices = take_glimmer_matrices,
          .multimodal_types = {"muse_glimmer"},
          .ignored_by_llama_cpp = {kPostNormKey}};
}

}  // namespace infer
