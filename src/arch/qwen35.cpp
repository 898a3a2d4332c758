// Qwen3-Next, and Qwen3.5 to 3.8: three gated delta-rule layers for each of gated attention, perhaps with experts, and
// an MTP head.
#include "arch/family.h"
#include "arch/qwen_layers.h"
#include "arch/rotary.h"
#include "formats/transforms.h"

namespace infer {
namespace {

void import_qwen35_like(Importer& importer) {
  importer.assume(R"({"head_dim": 256, "partial_rotary_factor": 0.25})");
  if (const std::optional<uint32_t> layer = import_qwen_hybrid(importer)) {
    importer.take("mtp.fc", str("blk.{}.nextn.eh_proj", *layer));
    importer.take("mtp.norm", str("blk.{}.nextn.shared_head_norm", *layer));
  }
  importer.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm");
}

void import_qwen35(Importer& importer) {
  import_qwen35_like(importer);
  import_rope_sections(importer, {11, 11, 10, 0});
  take_qwen_matrices(importer);
  import_qwen_tensors(importer, ValueHeads::tiled);
}

void import_qwen35moe(Importer& importer) {
  import_qwen35(importer);
  import_qwen_experts(importer);
}

void take_qwen3next_matrices(Importer& importer) {
  importer.take("layers.#.linear_attn.in_proj_ba", "blk.#.ssm_ba");
  importer.take("layers.#.linear_attn.out_proj", "blk.#.ssm_out");
  importer.take("layers.#.mlp.shared_expert_gate", "blk.#.ffn_gate_inp_shexp");
}

/// One matrix has each key head's queries, keys, values and output gates together.
void split_delta_inputs(Importer& importer, uint32_t layer, const Tensor& all) {
  const size_t key_heads = importer.count("ssm.group_count");
  const size_t keys = key_heads * importer.count("ssm.state_size");
  const size_t values = importer.count("ssm.inner_size");
  if (all.rows() != 2 * keys + 2 * values)
    throw Error("tensor {} should have {} rows", quote(all.name), 2 * keys + 2 * values);
  const std::vector<Linear> parts = split_each_head({all}, key_heads, {keys, keys, values, values});
  importer.add(str("blk.{}.attn_qkv.weight", layer), joined_rows({parts[0].weight, parts[1].weight, parts[2].weight}));
  importer.add(str("blk.{}.attn_gate.weight", layer), parts[3].weight);
}

void import_qwen3next(Importer& importer) {
  importer.config().require("decoder_sparse_step", "1");
  importer.config().require("mlp_only_layers", "[]");
  import_qwen35_like(importer);
  for (uint32_t layer = 0; layer < importer.layers(); ++layer) {
    const std::string name = str("layers.{}.linear_attn.in_proj_qkvz.weight", layer);
    if (importer.has(name)) split_delta_inputs(importer, layer, importer.extract(name));
  }
  take_qwen3next_matrices(importer);
  import_qwen_tensors(importer, ValueHeads::consecutive);
  import_qwen_experts(importer);
}

template <ValueHeads Order>
Value build_qwen35(Network& net) {
  QwenLayers layers(net, Order);
  const auto add_layer = [&](Value x, bool is_recurrent) {
    const Value normed = net.rms_norm("attn_norm", x);
    x = is_recurrent ? net.add_linear("ssm_out", layers.delta_rule(normed), x)
                     : net.add_linear("attn_output", layers.gated_attention(normed), x);
    return layers.feed_forward(net.rms_norm("post_attention_norm", x), x);
  };
  const bool has_mtp_head = net.expect_mtp_head();

  Value x = net.embed_tokens();
  net.for_each_layer([&] { x = add_layer(x, layers.is_recurrent()); });
  const Value hidden = net.rms_norm("output_norm", x);
  if (has_mtp_head) {
    net.add_mtp_head(hidden, [&](Value given) {
      const Value token = net.rms_norm("nextn.enorm", net.embed_tokens());
      const Value both = net.side_by_side(token, net.rms_norm("nextn.hnorm", given));
      return net.rms_norm("nextn.shared_head_norm",
                          add_layer(net.linear("nextn.eh_proj", both, net.width(token)), false));
    });
  }
  return net.logits(hidden);
}

}  // namespace

Family qwen35_family() {
  return {.name = "qwen35",
          .model_types = {"qwen3_5_text"},
          .import = import_qwen35,
          .build = build_qwen35<ValueHeads::tiled>,
          .take_matrices = take_qwen_matrices,
          .multimodal_types = {"qwen3_5"}};
}

Family qwen35moe_family() {
  return {.name = "qwen35moe",
          .model_types = {"qwen3_5_moe_text"},
          .import = import_qwen35moe,
          .build = build_qwen35<ValueHeads::tiled>,
          .take_matrices = take_qwen_matrices,
          .multimodal_types = {"qwen3_5_moe"}};
}

Family qwen3next_family() {
  return {.name = "qwen3next",
          .model_types = {"qwen3_next"},
          .import = import_qwen3next,
          .build = build_qwen35<ValueHeads::consecutive>,
          .take_matrices = take_qwen3next_matrices,
          .ignored_by_llama_cpp = {"expert_weights_norm"}};
}

}  // namespace infer
