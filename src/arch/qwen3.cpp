// Qwen3 with its embedding models and rerankers, and Qwen3-VL's text model: Llama with a norm on each head's query and
// key, and perhaps with experts.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

void import_qwen3(Importer& importer) {
  import_llama_like(importer);
  importer.take("score", "cls.output");
}

void import_qwen3moe(Importer& importer) {
  const Config& config = importer.config();
  if (config.optional_count("decoder_sparse_step").value_or(1) != 1)
    throw config.unsupported("decoder_sparse_step", "1");
  if (!config.numbers("mlp_only_layers").empty()) throw config.unsupported("mlp_only_layers", "none");
  import_llama_like(importer);
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  // Qwen3-VL always normalizes.
  if (config.flag("norm_topk_prob") != true && config.text("model_type") == "qwen3_moe")
    importer.set("expert_weights_norm", false);
  import_experts(importer, config.count(config.mentions("num_local_experts") ? "num_local_experts" : "num_experts"));
}

template <void (*ImportText)(Importer&)>
void import_qwen3vl(Importer& importer) {
  importer.assume(R"({"rope_theta": 5e5})");
  ImportText(importer);
  import_rope_sections(importer, {24, 20, 20, 0});
}

Value build_qwen3(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::halves);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.norm_heads(net.project_heads(net.rms_norm("attn_norm", x), heads), heads);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads), x);
    x = net.add_image_features(add_feed_forward(net, net.rms_norm("ffn_norm", x), x));
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family qwen3_family() {
  return {.name = "qwen3",
          .model_types = {"qwen3"},
          .import = import_qwen3,
          .build = build_qwen3,
          .use = Family::Use::text_or_vectors};
}

Family qwen3moe_family() {
  return {.name = "qwen3moe",
          .model_types = {"qwen3_moe"},
          .import = import_qwen3moe,
          .build = build_qwen3,
          .ignored_by_llama_cpp = {"expert_weights_norm"}};
}

Family qwen3vl_family() {
  return {.name = "qwen3vl",
          .model_types = {"qwen3_vl_text"},
          .import = import_qwen3vl<import_qwen3>,
          .build = build_qwen3,
          .multimodal_types = {"qwen3_vl"}};
}

Family qwen3vlmoe_family() {
  return {.name = "qwen3vlmoe",
          .model_types = {"qwen3_vl_moe_text"},
          .import = import_qwen3vl<import_qwen3moe>,
          .build = build_qwen3,
          .multimodal_types = {"qwen3_vl_moe"}};
}

}  // namespace infer
