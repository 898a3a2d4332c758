// gpt-oss: clamped experts with biases, attention sinks, and a window in every other layer.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kGptOssPeriod = 2;
constexpr RotaryOptions kGptOssRotary = {.yarn_truncates = false};

Tensor extract_stack(Importer& importer, const std::string& name) {
  if (importer.has(name)) return for_each_matrix(importer.extract(name), transposed);
  const Tensor codes = importer.extract(name + "_blocks", false);
  return mxfp4_of(codes, importer.extract(name + "_scales", false));
}

/// The even places are the gate's, and the odd ones the factor's.
void import_interleaved_experts(Importer& importer) {
  importer.take_tensor("layers.#.mlp.experts.down_proj_bias", "blk.#.ffn_down_exps.bias");
  for (uint32_t layer = 0; layer < importer.layers(); ++layer) {
    const std::string experts = str("layers.{}.mlp.experts.", layer);
    const Tensor both = extract_stack(importer, experts + "gate_up_proj");
    const Tensor bias = importer.extract(experts + "gate_up_proj_bias");
    for (const size_t first : {0, 1}) {
      const std::string name = str("blk.{}.ffn_{}_exps", layer, first == 0 ? "gate" : "up");
      importer.add(name + ".weight", for_each_matrix(both, [&](const Tensor& matrix) {
                     return picked_rows(matrix, every_other(first, matrix.rows()));
                   }));
      importer.add(name + ".bias", picked_columns(bias, every_other(first, bias.columns())));
    }
    importer.add(str("blk.{}.ffn_down_exps.weight", layer), extract_stack(importer, experts + "down_proj"));
  }
}

void import_gpt_oss(Importer& importer) {
  importer.assume(
      R"({"rope_theta": 150000, "rms_norm_eps": 1e-5, "head_dim": 64, "sliding_window": 128, "swiglu_limit": 7, "swiglu_alpha": 1.702})");
  const Config& config = importer.config();
  if (static_cast<float>(config.required_number("swiglu_limit")) != kGateLimit)
    throw config.unsupported("swiglu_limit", "7");
  if (static_cast<float>(config.required_number("swiglu_alpha")) != kGateSlope)
    throw config.unsupported("swiglu_alpha", "1.702");
  if (!config.section("rope_scaling") && !config.section("rope_parameters"))
    throw config.unsupported("rope_scaling", "an object");
  import_rope(importer, import_sizes(importer), kGptOssRotary);
  import_window_pattern(importer, kGptOssPeriod);
  importer.copy_count("num_local_experts", "expert_count");
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("intermediate_size", "expert_feed_forward_length");

  importer.take_tensor("layers.#.self_attn.sinks", "blk.#.attn_sinks.weight");
  importer.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm");
  if (importer.is_mlx()) {
    for (const char* part : {"gate", "up", "down"})
      importer.take(str("layers.#.mlp.experts.{}_proj", part), str("blk.#.ffn_{}_exps", part));
  } else {
    import_interleaved_experts(importer);
  }
  import_usual_names(importer);
}

Value build_gpt_oss(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::halves, kGptOssRotary);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.rotate(net.project_heads(net.rms_norm("attn_norm", x), heads), heads, rope);
    const bool has_window = net.is_set_for_layer("attention.sliding_window_pattern", kGptOssPeriod);
    const AttentionOptions options = {.window = has_window ? net.count("attention.sliding_window") : 0,
                                      .sinks = net.floats("attn_sinks.weight", {heads.queries})};
    x = net.add_linear("attn_output", net.attend(projected, heads, options), x);
    x = mix_experts(net, net.rms_norm("post_attention_norm", x), x, {.gating = {Activation::clamped}});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family gpt_oss_family() { return {"gpt-oss", {"gpt_oss"}, import_gpt_oss, build_gpt_oss}; }

}  // namespace infer
