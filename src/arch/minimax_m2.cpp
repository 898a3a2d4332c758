// MiniMax M2: a norm over all queries and one over all keys, RoPE on half of each head, and experts in every layer.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

void import_minimax_m2(Importer& importer) {
  importer.alias({{"num_experts", "num_local_experts"}, {"intermediate_size", "moe_intermediate_size"}});
  importer.assume(R"({"rope_theta": 5e6, "head_dim": 128, "norm_topk_prob": true})");
  const Config& config = importer.config();
  if (const auto features = config.optional_count("rotary_dim"))
    importer.assume(str(R"({{"partial_rotary_factor": {}}})", 1.0 * *features / config.count("head_dim")));
  config.require("scoring_func", R"("sigmoid")");
  config.require("qk_norm_type", R"("per_layer")");
  import_llama_like(importer, nullptr, {.may_be_partial = true});
  importer.repeat_tied_head();
  import_routing(importer, Scoring::sigmoid, false);
  importer.take_tensor("layers.#.block_sparse_moe.e_score_correction_bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, config.count("num_local_experts"), {"block_sparse_moe.experts", "w1", "w3", "w2"});
}

Value build_minimax_m2(Network& net) {
  const Heads heads = net.heads();
  net.count("rope.dimension_count");  // required, since the usual default is the whole head
  const auto rope = read_rope(net, heads.size, Pairing::halves);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    projected.queries = net.rms_norm("attn_q_norm", projected.queries);
    projected.keys = net.rms_norm("attn_k_norm", projected.keys);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads), x);
    x = mix_experts(net, net.rms_norm("ffn_norm", x), x, {.scoring = Scoring::sigmoid});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family minimax_m2_family() { return {"minimax-m2", {"minimax_m2"}, import_minimax_m2, build_minimax_m2}; }

}  // namespace infer
