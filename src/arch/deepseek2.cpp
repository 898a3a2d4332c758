// DeepSeek V2 and V3: multi-head latent attention (MLA), and routed experts beside shared ones.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/latent_attention.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

void import_deepseek2(Importer& importer) {
  const bool is_third = importer.config().text("model_type") == "deepseek_v3";
  importer.assume(
      is_third
          ? R"({"scoring_func": "sigmoid", "norm_topk_prob": true, "routed_scaling_factor": 2.5, "first_k_dense_replace": 3})"
          : R"({"scoring_func": "softmax"})");
  const Config& config = importer.config();
  require_silu(config);
  import_latent_attention(importer);
  const std::string method = config.text("topk_method").value_or("greedy");
  if (config.text("scoring_func").value_or("") != (is_third ? "sigmoid" : "softmax"))
    throw config.unsupported("scoring_func", is_third ? "sigmoid" : "softmax");
  if (!is_third && method != "greedy" && method != "group_limited_greedy")
    throw config.unsupported("topk_method", "greedy, group_limited_greedy");
  if (!is_third) config.require("norm_topk_prob", "false");
  import_shared_and_routed(importer, is_third ? Scoring::sigmoid : Scoring::softmax, is_third || method != "greedy");
  import_usual_names(importer);
}

Value build_deepseek2(Network& net) {
  LatentAttention attention(net);
  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    x = net.add_linear("attn_output", attention(net.rms_norm("attn_norm", x)), x);
    // Some files of models with this bias leave out that they score by a sigmoid.
    if (net.has("exp_probs_b.bias") && net.count("expert_gating_func", 0) == 0)
      throw Error("the model lacks the key {}; get a newer file", net.key("expert_gating_func"));
    x = add_shared_and_routed(net, net.rms_norm("ffn_norm", x), x, {.normalizes = false});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family deepseek2_family() {
  return {.name = "deepseek2",
          .model_types = {"deepseek_v2", "deepseek_v3"},
          .import = import_deepseek2,
          .build = build_deepseek2,
          .take_matrices = take_latent_matrices};
}

}  // namespace infer
