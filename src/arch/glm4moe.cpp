// GLM-4.5 to 4.7: RoPE on half of each head, and DeepSeek V3's experts.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

void import_glm4moe(Importer& importer) {
  importer.alias({{"num_local_experts", "n_routed_experts"}});
  importer.assume(R"({"partial_rotary_factor": 0.5, "rms_norm_eps": 1e-5, "norm_topk_prob": true, "n_group": 1,
                      "topk_group": 1, "first_k_dense_replace": 1, "n_shared_experts": 1})");
  import_llama_like(importer,
                    [](Importer& own) { own.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm"); },
                    {.may_be_partial = true});
  import_shared_and_routed(importer, Scoring::sigmoid);
  importer.leave_out(str("layers.{}.", importer.layers()), kUnusedMtpLayers);
}

Value build_glm4moe(Network& net) {
  const Heads heads = net.heads();
  net.count("rope.dimension_count");  // required, since the usual default is the whole head
  const auto rope = read_rope(net, heads.size, Pairing::halves);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    if (net.has("attn_q_norm.weight")) projected = net.norm_heads(projected, heads);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads), x);
    x = add_shared_and_routed(net, net.rms_norm("post_attention_norm", x), x,
                              {.scoring = Scoring::sigmoid, .normalizes = false});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family glm4moe_family() { return {"glm4moe", {"glm4_moe"}, import_glm4moe, build_glm4moe}; }

}  // namespace infer
