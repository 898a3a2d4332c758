// Gemma 4: larger heads in the layers without a window, keys that later layers share, an embedding for each layer, and
// perhaps experts beside the dense layer.
#include <cmath>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/gemma.h"
#include "arch/gemma_layers.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

constexpr size_t kGemma4Period = 6;

/// The size of a head and the number of key heads, in the layers without a window.
std::pair<uint32_t, uint32_t> global_heads(const Config& config, const std::vector<bool>& has_window) {
  const std::pair local = {config.count("head_dim"), config.count("num_key_value_heads")};
  const std::optional<Config> by_layer = config.section("per_layer_config");
  if (!by_layer) {
    const auto keys =
        config.flag("attention_k_eq_v") == true ? config.optional_count("num_global_key_value_heads") : std::nullopt;
    return {config.optional_count("global_head_dim").value_or(512), keys.value_or(local.second)};
  }
  std::vector heads(has_window.size(), local);
  for (const std::string& number : by_layer->keys()) {
    const Config own = by_layer->section(number).value_or(*by_layer);
    const size_t layer = std::strtoul(number.c_str(), nullptr, 10);
    for (const std::string& key : own.keys()) {
      if ((key != "head_dim" && key != "num_key_value_heads") || layer >= heads.size())
        throw config.unsupported("per_layer_config", "head_dim, num_key_value_heads");
      (key == "head_dim" ? heads[layer].first : heads[layer].second) = own.count(key);
    }
  }
  for (size_t layer = 0; layer < heads.size(); ++layer) {
    if (heads[layer] != (has_window[layer] ? local : heads.back()))
      throw config.unsupported("per_layer_config", "one size for each kind of layer");
  }
  return heads.back();
}

void import_experts_of(Importer& importer) {
  importer.copy_count("top_k_experts", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.take_tensor("layers.#.router.scale", "blk.#.ffn_gate_inp.scale");
  importer.take_tensor("layers.#.router.per_expert_scale", "blk.#.ffn_down_exps.scale");
  importer.take("layers.#.pre_feedforward_layernorm_2", "blk.#.pre_ffw_norm_2");
  importer.take("layers.#.post_feedforward_layernorm_1", "blk.#.post_ffw_norm_1");
  importer.take("layers.#.post_feedforward_layernorm_2", "blk.#.post_ffw_norm_2");
  import_experts(importer, importer.config().count("num_experts"), {"experts"});
}

void take_gemma4_matrices(Importer& importer) {
  take_layer_embedding_matrices(importer);
  importer.take("layers.#.router.proj", "blk.#.ffn_gate_inp");
}

void import_gemma4(Importer& importer) {
  if (importer.config().text("model_type") == "gemma4_unified_text")
    importer.assume(R"({"sliding_window": 1024, "hidden_size_per_layer_input": 0, "max_position_embeddings": 262144})");
  importer.assume(R"({"sliding_window": 512, "hidden_size_per_layer_input": 256, "rope_parameters":
                      {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  const Config& config = importer.config();
  if (config.text("use_bidirectional_attention") == "all")
    throw config.unsupported("use_bidirectional_attention", "null, vision");
  const uint32_t local_size = import_gemma_like(importer);
  importer.copy_count("sliding_window", "attention.sliding_window");
  std::vector<bool> has_window = layers_of_type(importer, "sliding_attention", kGemma4Period);
  has_window.back() = false;
  importer.set("attention.sliding_window_pattern", has_window);

  const auto [global_size, global_keys] = global_heads(config, has_window);
  import_rope(importer, global_size, {.has_local_base = true});
  for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    importer.set(key, global_size);
    importer.set(str("{}_swa", key), local_size);
  }
  const uint32_t shared = config.count_or_zero("num_kv_shared_layers");
  std::vector<uint32_t> key_heads;
  std::vector<uint32_t> inner;
  for (size_t layer = 0; layer < has_window.size(); ++layer) {
    const bool is_wide = config.flag("use_double_wide_mlp") == true && layer + shared >= has_window.size();
    key_heads.push_back(has_window[layer] ? config.count("num_key_value_heads") : global_keys);
    inner.push_back(config.count("intermediate_size") * (is_wide ? 2 : 1));
  }
  importer.set("attention.head_count_kv", key_heads);
  importer.set("feed_forward_length", inner);
  importer.set("attention.shared_kv_layers", shared);

  import_layer_embeddings(importer);
  const bool is_bidirectional = config.text("use_bidirectional_attention") == "vision";
  if (importer.has_tower() && is_bidirectional != (config.count_or_zero("hidden_size_per_layer_input") == 0))
    importer.set("bidirectional_images", is_bidirectional);
  take_gemma4_matrices(importer);
  importer.take_tensor("layers.#.layer_scalar", "blk.#.layer_output_scale.weight");
  if (config.flag("enable_moe_block") == true) import_experts_of(importer);
}

Value gemma4_feed_forward(Network& net, Value x) {
  const size_t width = net.width(x);
  const Value dense = net.linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::gelu), width);
  if (!net.has("ffn_gate_inp.weight")) return dense;
  const Linear router = {.weight = net.tensor("ffn_gate_inp.weight", {net.count("expert_count"), width}),
                         .low_rank = net.low_rank("ffn_gate_inp.weight")};
  const Value routed = net.rms_norm(x, net.floats("ffn_gate_inp.scale", {width}));
  const Value logits = net.project(routed, {scaled(router, 1 / std::sqrt(width))}).front();
  const Value mixed =
      mix_experts(net, net.rms_norm("pre_ffw_norm_2", x), {}, {.gating = {Activation::gelu}, .logits = logits});
  const Value normed = net.rms_norm("post_ffw_norm_1", dense);
  return net.sum(normed, net.rms_norm("post_ffw_norm_2", mixed));
}

Value build_gemma4(Network& net) {
  const size_t width = net.count("embedding_length");
  SharedKeyAttention attention(net, kGemma4Period, net.count("attention.key_length_swa"));
  std::optional<LayerEmbeddings> embeddings;
  if (net.count("embedding_length_per_layer_input", 0) != 0) embeddings.emplace(net);

  Value x = net.embed_tokens(std::sqrt(width));
  net.for_each_layer([&] {
    x = net.sum(
        net.rms_norm("post_attention_norm", net.linear("attn_output", attention(net.rms_norm("attn_norm", x)), width)),
        x);
    x = net.sum(net.rms_norm("post_ffw_norm", gemma4_feed_forward(net, x)), x);
    if (embeddings) x = net.sum((*embeddings)(x), x);
    const std::vector<float> scale = net.optional_floats("layer_output_scale.weight", {1});
    if (!scale.empty()) x = net.add(Elementwise{.input = x, .scale = scale[0]});
  });
  return net.logits(net.rms_norm("output_norm", x), 1, net.number("final_logit_softcapping", 0));
}

}  // namespace

Family gemma4_family() {
  return {.name = "gemma4",
          .model_types = {"gemma4_text", "gemma4_unified_text"},
          .import = import_gemma4,
          .build = build_gemma4,
          .take_matrices = take_gemma4_matrices,
          .multimodal_types = {"gemma4", "gemma4_unified"}};
}

}  // namespace infer
