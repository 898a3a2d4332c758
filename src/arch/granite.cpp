// Granite: Llama with four multipliers. Some have experts, and the hybrids have Mamba-2 in place of most attention.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/mamba2.h"
#include "formats/transforms.h"

namespace infer {
namespace {

void import_multipliers(Importer& importer) {
  importer.assume(
      R"({"embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1})");
  importer.copy_number("embedding_multiplier", "embedding_scale");
  importer.copy_number("attention_multiplier", "attention.scale");
  importer.copy_number("residual_multiplier", "residual_scale");
  importer.copy_number("logits_scaling", "logit_scale");
}

void import_granite(Importer& importer) {
  import_llama_like(importer, take_interleaved_heads);
  import_multipliers(importer);
}

void take_granite_matrices(Importer& importer) {
  take_interleaved_heads(importer);
  importer.take("layers.#.block_sparse_moe.router.layer", "blk.#.ffn_gate_inp");
  take_mamba2_matrices(importer, "layers.#.mamba");
}

/// Without experts, the shared one is the dense layer.
void import_granite_experts(Importer& importer) {
  const Config& config = importer.config();
  const uint32_t experts = config.count_or_zero("num_local_experts");
  const uint32_t shared = config.count_or_zero("shared_intermediate_size");
  const char* suffix = experts > 0 ? "_shexp" : "";
  importer.set(experts > 0 ? "expert_shared_feed_forward_length" : "feed_forward_length", shared);
  importer.take("layers.#.shared_mlp.output_linear", str("blk.#.ffn_down{}", suffix));
  for (uint32_t layer = 0; layer < importer.layers() && shared > 0; ++layer) {
    const Tensor both = importer.extract(str("layers.{}.shared_mlp.input_linear.weight", layer));
    importer.add(str("blk.{}.ffn_gate{}.weight", layer, suffix), slice_rows(both, 0, both.rows() / 2));
    importer.add(str("blk.{}.ffn_up{}.weight", layer, suffix),
                 slice_rows(both, both.rows() / 2, both.rows() - both.rows() / 2));
  }
  if (experts == 0) return;
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.rename("layers.#.block_sparse_moe.input_linear.weight", "layers.#.block_sparse_moe.experts.gate_up_proj");
  importer.rename("layers.#.block_sparse_moe.output_linear.weight", "layers.#.block_sparse_moe.experts.down_proj");
  import_experts(importer, experts, {"block_sparse_moe.experts"});
}

void import_granitemoe(Importer& importer) {
  import_llama_like(importer, take_granite_matrices);
  import_multipliers(importer);
  import_granite_experts(importer);
}

void import_granitehybrid(Importer& importer) {
  importer.alias({{"layers_block_type", "layer_types"}});
  importer.assume(R"({"mamba_n_groups": 1, "mamba_d_conv": 4, "mamba_expand": 2})");
  const Config& config = importer.config();
  require_silu(config);
  import_rope(importer, import_sizes(importer));
  importer.set("rope.scaling.finetuned", config.text("position_embedding_type") == "rope");
  import_multipliers(importer);
  const uint32_t heads = config.count("mamba_n_heads");
  const uint32_t usual_size = config.count("mamba_expand") * config.count("hidden_size") / heads;
  import_mamba2(
      importer, "layers.#.mamba",
      {heads, usual_size, config.count("mamba_d_state"), config.count("mamba_n_groups"), config.count("mamba_d_conv")});
  take_granite_matrices(importer);
  std::vector<bool> attends(importer.layers());
  for (size_t layer = 0;
       const std::string& type : layer_types(importer, {"mamba", "linear_attention", "attention", "full_attention"}))
    attends[layer++] = type == "attention" || type == "full_attention";
  importer.set("attention.head_count_kv", where(attends, importer.count("attention.head_count_kv"), 0));
  if (config.number("shared_intermediate_size") == 0) throw config.unsupported("shared_intermediate_size", "1 or more");
  import_granite_experts(importer);
  import_usual_names(importer);
}

Value add_granite_feed_forward(Network& net, Value x, Value residual, double branch) {
  if (net.count("expert_count", 0) == 0)
    return net.add_linear("ffn_down", net.gated(x, Activation::silu), residual, branch);
  if (const size_t shared = net.count("expert_shared_feed_forward_length", 0); shared > 0)
    residual = net.add_linear("ffn_down_shexp", shared_expert(net, x, shared), residual, branch);
  return mix_experts(net, x, residual, {.scale = branch});
}

Value build_granite(Network& net) {
  const size_t usual_size = net.count("embedding_length") / net.count("attention.head_count");
  const auto rope = read_rope(net, net.count("attention.key_length", usual_size), Pairing::neighbours);
  const bool rotates = net.flag("rope.scaling.finetuned").value_or(true);
  const auto given = [&](std::string_view name) {
    return net.number(name) == 0 ? std::nullopt : std::optional(net.number(name));
  };
  const double branch = given("residual_scale").value_or(1);
  const std::optional<double> scale = given("attention.scale");

  Value x = net.embed_tokens(given("embedding_scale").value_or(1));
  net.for_each_layer([&] {
    const Value normed = net.rms_norm("attn_norm", x);
    if (net.has("ssm_in.weight")) {
      x = net.add_linear("ssm_out", mamba2(net, normed), x, branch);
    } else {
      const Heads heads = net.heads();
      QueryKeyValue projected = net.project_heads(normed, heads);
      if (rotates) projected = net.rotate(projected, heads, rope);
      x = net.add_linear("attn_output", net.attend(projected, heads, {.scale = scale}), x, branch);
    }
    x = add_granite_feed_forward(net, net.rms_norm("ffn_norm", x), x, branch);
  });
  return net.logits(net.rms_norm("output_norm", x), 1 / given("logit_scale").value_or(1));
}

}  // namespace

Family granite_family() { return {"granite", {"granite"}, import_granite, build_granite, take_interleaved_heads}; }

Family granitemoe_family() {
  return {"granitemoe", {"granitemoe", "granitemoeshared"}, import_granitemoe, build_granite, take_granite_matrices};
}

Family granitehybrid_family() {
  return {"granitehybrid", {"granitemoehybrid"}, import_granitehybrid, build_granite, take_granite_matrices};
}

}  // namespace infer
