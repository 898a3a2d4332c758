// LFM2 and 3: most layers mix tokens with a gated short convolution in place of attention. Some LFM2 models have
// experts. LFM3 has windows, a gate on each head, and a norm after each half of a layer.
#include <algorithm>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"
#include "base/memory.h"
#include "formats/transforms.h"

namespace infer {
namespace {

uint32_t inner_width(const Config& config) {
  const uint32_t given = config.count(config.number("block_ff_dim") ? "block_ff_dim" : "intermediate_size");
  if (config.flag("block_auto_adjust_ff_dim") != true) return given;
  const uint32_t shrunk = uint64_t{2} * given / 3;
  const std::optional<double> factor = config.number("block_ffn_dim_multiplier");
  if (!factor) return shrunk;
  return round_up(static_cast<size_t>(std::clamp(*factor, 0.0, 1e3) * shrunk), config.count("block_multiple_of"));
}

void take_lfm_matrices(Importer& importer) {
  importer.take("layers.#.conv.in_proj", "blk.#.shortconv.in_proj");
  importer.take("layers.#.conv.out_proj", "blk.#.shortconv.out_proj");
  importer.take("layers.#.self_attn.out_proj", "blk.#.attn_output");
  importer.take("layers.#.feed_forward.w1", "blk.#.ffn_gate");
  importer.take("layers.#.feed_forward.w3", "blk.#.ffn_up");
  importer.take("layers.#.feed_forward.w2", "blk.#.ffn_down");
  importer.take("layers.#.feed_forward.gate", "blk.#.ffn_gate_inp");
  for (const char* gate : {"layers.#.self_attn.gate_proj", "layers.#.self_attn.g_proj"})
    importer.take(gate, "blk.#.attn_gate");
}

/// After the sizes.
void import_lfm_layers(Importer& importer, const std::vector<bool>& convolves, std::string_view last_norm) {
  importer.alias({{"tie_embedding", "tie_word_embeddings"}});
  importer.assume(R"({"norm_eps": 1e-5, "tie_word_embeddings": true})");
  const Config& config = importer.config();
  importer.copy_number("norm_eps", "attention.layer_norm_rms_epsilon");
  importer.copy_count("conv_L_cache", "shortconv.l_cache");
  importer.set("attention.head_count_kv", where(convolves, 0, config.count("num_key_value_heads")));
  const size_t first = std::ranges::find(convolves, true) - convolves.begin();
  if (config.flag("conv_bias") == true && first < convolves.size())
    importer.require(str("layers.{}.conv.conv.bias", first));
  importer.take("layers.#.operator_norm", "blk.#.attn_norm");
  take_lfm_matrices(importer);
  importer.take("layers.#.conv.conv", "blk.#.shortconv.conv", as_matrix);
  importer.take("layers.#.self_attn.q_layernorm", "blk.#.attn_q_norm");
  importer.take("layers.#.self_attn.k_layernorm", "blk.#.attn_k_norm");
  importer.take("layers.#.ffn_norm", "blk.#.ffn_norm");
  importer.take("embedding_norm", last_norm);
  import_usual_names(importer);
}

void import_lfm2(Importer& importer) {
  importer.assume(R"({"rope_theta": 1e6, "conv_L_cache": 3, "block_auto_adjust_ff_dim": true,
                      "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})");
  const Config& config = importer.config();
  import_rope(importer, import_sizes(importer));
  importer.set("feed_forward_length", inner_width(config));
  std::vector<bool> convolves = layers_of_type(importer, "conv", 1);
  if (config.texts("layer_types").empty() && config.mentions("full_attn_idxs")) {
    const std::vector<float> attending = config.numbers("full_attn_idxs");
    for (size_t layer = 0; layer < convolves.size(); ++layer)
      convolves[layer] = std::ranges::count(attending, layer) == 0;
  }
  import_lfm_layers(importer, convolves, "token_embd_norm");
}

void import_lfm2moe(Importer& importer) {
  importer.assume(R"({"rope_theta": 1e6, "conv_L_cache": 3, "num_dense_layers": 2, "norm_topk_prob": true})");
  const Config& config = importer.config();
  import_rope(importer, import_sizes(importer));
  import_lfm_layers(importer, layers_of_type(importer, "conv", 1), "token_embd_norm");
  importer.set("leading_dense_block_count", config.count_or_zero("num_dense_layers"));
  import_routing(importer, Scoring::sigmoid, false);
  importer.take_tensor("layers.#.feed_forward.expert_bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, config.count("num_experts"), {"feed_forward.experts", "w1", "w3", "w2"});
}

void import_lfm3(Importer& importer) {
  importer.assume(R"({"head_dim": 128, "conv_L_cache": 7, "sliding_window": 256, "rope_parameters":
      {"full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}}})");
  import_rope(importer, import_sizes(importer), {.has_local_base = true});
  if (!importer.config().is_set("layer_types"))
    throw importer.config().unsupported("layer_types", "one for each layer");
  importer.copy_count("sliding_window", "attention.sliding_window");
  importer.set("attention.sliding_window_pattern", layers_of_type(importer, "sliding_attention", 1, "conv"));
  importer.take("layers.#.post_operator_norm", "blk.#.post_attention_norm");
  importer.take("layers.#.post_ffn_norm", "blk.#.post_ffw_norm");
  import_lfm_layers(importer, layers_of_type(importer, "conv", 1, "sliding_attention"), "output_norm");
}

Value gated_convolution(Network& net, Value x) {
  const size_t width = net.width(x);
  const std::vector<Value> parts =
      net.project(x, split_rows(net.matrix("shortconv.in_proj", 3 * width, width), {width, width, width}));
  const Value gated = net.add(Elementwise{.input = parts[0], .factor = parts[2]});
  const Tensor taps = net.tensor("shortconv.conv.weight", {width, net.count("shortconv.l_cache")});
  const Value mixed = net.convolve(taps, gated, Activation::none, net.optional_floats("shortconv.conv.bias", {width}));
  return net.wanted_rows(net.add(Elementwise{.input = parts[1], .factor = mixed}));
}

Value lfm_attention(Network& net, Value x, const std::shared_ptr<const RopeParameters>& rope, size_t window) {
  const Heads heads = net.heads();
  const Value attended =
      net.attend(net.rotate(net.norm_heads(net.project_heads(x, heads), heads), heads, rope), heads, {window});
  if (!net.has("attn_gate.weight")) return attended;
  return net.add(Elementwise{net.linear("attn_gate", x, heads.queries), Activation::sigmoid, 1, attended});
}

template <bool IsThird>
Value build_lfm(Network& net) {
  const size_t head_size =
      net.count("attention.key_length", net.count("embedding_length") / net.count("attention.head_count"));
  const auto global = read_rope(net, head_size, Pairing::halves);
  const auto local = IsThird ? read_local_rope(net, head_size) : global;
  const size_t window = net.count("attention.sliding_window", 0);

  Value x = net.embed_tokens();
  const auto add_branch = [&](std::string_view matrix, Value inner, std::string_view norm) {
    if (!IsThird || !net.has(str("{}.weight", norm))) return net.add_linear(matrix, inner, x);
    return net.sum(net.rms_norm(norm, net.linear(matrix, inner, net.width(x))), x);
  };
  net.for_each_layer([&] {
    const bool has_window = !IsThird || net.is_set_for_layer("attention.sliding_window_pattern", 1);
    Value normed = net.rms_norm("attn_norm", x);
    x = net.count("attention.head_count_kv", 0) == 0
            ? add_branch("shortconv.out_proj", gated_convolution(net, normed), "post_attention_norm")
            : add_branch("attn_output",
                         lfm_attention(net, normed, has_window ? local : global, has_window ? window : 0),
                         "post_attention_norm");
    normed = net.rms_norm("ffn_norm", x);
    x = net.has("ffn_gate_inp.weight") ? mix_experts(net, normed, x, {.scoring = Scoring::sigmoid})
                                       : add_branch("ffn_down", net.gated(normed, Activation::silu), "post_ffw_norm");
  });
  return net.logits(net.rms_norm(IsThird ? "output_norm" : "token_embd_norm", x));
}

}  // namespace

Family lfm2_family() { return {"lfm2", {"lfm2"}, import_lfm2, build_lfm<false>, take_lfm_matrices}; }
Family lfm2moe_family() { return {"lfm2moe", {"lfm2_moe"}, import_lfm2moe, build_lfm<false>, take_lfm_matrices}; }
Family lfm3_family() { return {"lfm3", {"lfm3"}, import_lfm3, build_lfm<true>, take_lfm_matrices}; }

}  // namespace infer
