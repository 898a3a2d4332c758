// LFM2: most layers mix tokens with a gated short convolution in place of attention.
#include <algorithm>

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

void take_lfm2_matrices(Importer& importer) {
  importer.take("layers.#.conv.in_proj", "blk.#.shortconv.in_proj");
  importer.take("layers.#.conv.out_proj", "blk.#.shortconv.out_proj");
  importer.take("layers.#.self_attn.out_proj", "blk.#.attn_output");
  importer.take("layers.#.feed_forward.w1", "blk.#.ffn_gate");
  importer.take("layers.#.feed_forward.w3", "blk.#.ffn_up");
  importer.take("layers.#.feed_forward.w2", "blk.#.ffn_down");
}

void import_lfm2(Importer& importer) {
  importer.assume(R"({"rope_theta": 1e6, "norm_eps": 1e-5, "conv_L_cache": 3, "tie_word_embeddings": true,
                      "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})");
  const Config& config = importer.config();
  import_rope(importer, import_sizes(importer));
  importer.set("feed_forward_length", inner_width(config));
  importer.copy_number("norm_eps", "attention.layer_norm_rms_epsilon");
  importer.copy_count("conv_L_cache", "shortconv.l_cache");
  const bool is_listed = config.texts("layer_types").empty() && config.mentions("full_attn_idxs");
  std::vector<int32_t> key_heads;
  for (const bool convolves : layers_of_type(importer, "conv", 1)) {
    const bool attends =
        is_listed ? std::ranges::count(config.numbers("full_attn_idxs"), key_heads.size()) > 0 : !convolves;
    key_heads.push_back(attends ? static_cast<int32_t>(config.count("num_key_value_heads")) : 0);
  }
  importer.set("attention.head_count_kv", key_heads);

  const size_t first = std::ranges::find(key_heads, 0) - key_heads.begin();
  if (config.flag("conv_bias") == true && first < key_heads.size())
    importer.require(str("layers.{}.conv.conv.bias", first));
  importer.take("layers.#.operator_norm", "blk.#.attn_norm");
  take_lfm2_matrices(importer);
  importer.take("layers.#.conv.conv", "blk.#.shortconv.conv", as_matrix);
  importer.take("layers.#.self_attn.q_layernorm", "blk.#.attn_q_norm");
  importer.take("layers.#.self_attn.k_layernorm", "blk.#.attn_k_norm");
  importer.take("layers.#.ffn_norm", "blk.#.ffn_norm");
  importer.take("embedding_norm", "token_embd_norm");
  import_usual_names(importer);
}

Value gated_convolution(Network& net, Value x) {
  const size_t width = net.width(x);
  const std::vector<Linear> parts =
      split_rows(net.matrix("shortconv.in_proj", 3 * width, width), {width, width, width});
  const Value gated = net.add(GatedMatmul{x, parts[0], parts[2], Activation::none});
  const Tensor taps = net.tensor("shortconv.conv.weight", {width, net.count("shortconv.l_cache")});
  const Value mixed = net.convolve(taps, gated, Activation::none, net.optional_floats("shortconv.conv.bias", {width}));
  return net.wanted_rows(net.add(Elementwise{.input = net.project(x, {parts[1]}).front(), .factor = mixed}));
}

Value build_lfm2(Network& net) {
  const size_t head_size =
      net.count("attention.key_length", net.count("embedding_length") / net.count("attention.head_count"));
  const auto rope = read_rope(net, head_size, Pairing::halves);
  const size_t window = net.count("attention.sliding_window", 0);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const Value normed = net.rms_norm("attn_norm", x);
    if (net.count("attention.head_count_kv", 0) == 0) {
      x = net.add_linear("shortconv.out_proj", gated_convolution(net, normed), x);
    } else {
      const Heads heads = net.heads();
      const QueryKeyValue projected = net.norm_heads(net.project_heads(normed, heads), heads);
      x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads, {window}), x);
    }
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x);
  });
  return net.logits(net.rms_norm("token_embd_norm", x));
}

}  // namespace

Family lfm2_family() {
  return {.name = "lfm2",
          .model_types = {"lfm2"},
          .import = import_lfm2,
          .build = build_lfm2,
          .take_matrices = take_lfm2_matrices};
}

}  // namespace infer
