// GLM 5: DeepSeek V3 with sparse attention. An indexer chooses each token's positions, for its own layer and for the
// following ones that have none.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/latent_attention.h"
#include "arch/llama_like.h"
#include "base/memory.h"

namespace infer {
namespace {

/// Which layers have an indexer. config.json can say so in three ways.
std::vector<bool> indexer_pattern(const Config& config, size_t layers) {
  const char* key = config.is_set("indexer_types") ? "indexer_types" : "index_topk_pattern";
  std::vector<std::string> types;
  if (config.is_text(key)) {
    const std::string letters = *config.text(key);
    for (const char letter : letters) types.emplace_back(letter == 'F' ? "full" : letter == 'S' ? "shared" : "");
  } else {
    types = config.texts(key);
  }
  const size_t period = std::max(config.count_or_zero("index_topk_freq"), 1U);
  const size_t leading = config.count_or_zero("index_skip_topk_offset");
  std::vector<bool> pattern(layers);
  for (size_t layer = 0; layer < layers; ++layer) {
    if (!types.empty() && (types.size() < layers || (types[layer] != "full" && types[layer] != "shared")))
      throw config.unsupported(key, "full or shared for each layer");
    pattern[layer] = types.empty() ? left_after(layer + 1, leading) % period == 0 : types[layer] == "full";
  }
  return pattern;
}

void take_glm5_matrices(Importer& importer) {
  take_latent_matrices(importer);
  importer.take("layers.#.self_attn.indexer.wq_b", "blk.#.indexer.attn_q_b");
  importer.take("layers.#.self_attn.indexer.wk", "blk.#.indexer.attn_k");
  importer.take("layers.#.self_attn.indexer.weights_proj", "blk.#.indexer.proj");
}

void import_glm5(Importer& importer) {
  importer.alias({{"num_experts", "n_routed_experts"}, {"num_local_experts", "n_routed_experts"}});
  importer.assume(R"({"rms_norm_eps": 1e-5, "norm_topk_prob": true, "routed_scaling_factor": 2.5, "n_group": 1,
                      "topk_group": 1, "first_k_dense_replace": 3, "index_skip_topk_offset": 2})");
  const Config& config = importer.config();
  require_silu(config);
  config.require("scoring_func", R"("sigmoid")");
  config.require("indexer_rope_interleave", "true");
  import_latent_attention(importer);
  importer.copy_count("index_n_heads", "attention.indexer.head_count");
  importer.copy_count("index_head_dim", "attention.indexer.key_length");
  importer.copy_count("index_topk", "attention.indexer.top_k");
  importer.set("attention.indexer.types", indexer_pattern(config, importer.layers()));
  take_glm5_matrices(importer);
  importer.take("layers.#.self_attn.indexer.k_norm", "blk.#.indexer.k_norm");
  import_shared_and_routed(importer, Scoring::sigmoid);
  import_usual_names(importer);
}

Value choose_positions(Network& net, Value x, Value narrow, const std::shared_ptr<const RopeParameters>& rope) {
  constexpr double kKeyEpsilon = 1e-6;
  const size_t heads = net.count("attention.indexer.head_count");
  const size_t size = net.count("attention.indexer.key_length");
  const std::vector<Value> projected = net.project(
      x, {net.matrix("indexer.attn_k", size, net.width(x)), net.matrix("indexer.proj", heads, net.width(x))});
  return net.add(Indexer{.queries = net.add(Rope{net.linear("indexer.attn_q_b", narrow, heads * size), size, rope}),
                         .keys = net.add(Rope{net.layer_norm("indexer.k_norm", projected[0], kKeyEpsilon), size, rope}),
                         .weights = projected[1],
                         .group = 1,
                         .count = net.count("attention.indexer.top_k")});
}

Value build_glm5(Network& net) {
  LatentAttention attention(net);
  std::optional<Value> chosen;
  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const Value normed = net.rms_norm("attn_norm", x);
    const auto choose = [&](Value narrow) {
      if (net.is_set_for_layer("attention.indexer.types", SIZE_MAX))
        chosen = choose_positions(net, normed, narrow, attention.rope());
      if (!chosen) throw Error("the first layer has no indexer");
      return *chosen;
    };
    x = net.add_linear("attn_output", attention(normed, choose), x);
    // Some files give every layer these.
    for (const char* name : {"attn_q_b.weight", "attn_k.weight", "proj.weight", "k_norm.weight", "k_norm.bias"})
      net.ignore(str("indexer.{}", name));
    x = add_shared_and_routed(net, net.rms_norm("ffn_norm", x), x, {.scoring = Scoring::sigmoid, .normalizes = false});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family glm5_family() {
  return {.name = "glm-dsa",
          .model_types = {"glm_moe_dsa"},
          .import = import_glm5,
          .build = build_glm5,
          .take_matrices = take_glm5_matrices};
}

}  // namespace infer
