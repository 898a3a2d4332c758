// DeepSeek V2 and V3: multi-head latent attention (MLA), and routed experts beside shared ones.
// The cache holds only the latent: each head's key matrix is applied to its query, and its value matrix to its result.
#include <cmath>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr RotaryOptions kDeepseek2Rotary = {.yarn_scales_scores = true};
constexpr double kLatentEpsilon = 1e-6;

/// From one matrix with each head's key rows and then its value rows: the transposed keys, and the values.
std::pair<Tensor, Tensor> split_expansion(const Tensor& both, size_t heads, size_t key_size, size_t value_size) {
  if (both.shape != Shape{heads * (key_size + value_size), both.columns()})
    throw Error("tensor {} does not divide into {} heads", quote(both.name), heads);
  std::vector<Tensor> keys;
  std::vector<Tensor> values;
  for (size_t first = 0; first < both.rows(); first += key_size + value_size) {
    keys.push_back(transposed(slice_rows(both, first, key_size)));
    values.push_back(slice_rows(both, first + key_size, value_size));
  }
  return {Tensor::stacked(std::move(keys)), Tensor::stacked(std::move(values))};
}

void import_routing(Importer& importer, bool is_third) {
  const Config& config = importer.config();
  const std::string method = config.text("topk_method").value_or("greedy");
  if (config.text("scoring_func").value_or("") != (is_third ? "sigmoid" : "softmax"))
    throw config.unsupported("scoring_func", is_third ? "sigmoid" : "softmax");
  if (!is_third && method != "greedy" && method != "group_limited_greedy")
    throw config.unsupported("topk_method", "greedy, group_limited_greedy");
  if (!is_third && config.flag("norm_topk_prob") == true) throw config.unsupported("norm_topk_prob", "false");
  if (config.optional_count("moe_layer_freq").value_or(1) != 1) throw config.unsupported("moe_layer_freq", "1");
  importer.set("leading_dense_block_count", config.count_or_zero("first_k_dense_replace"));
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.copy_count("n_shared_experts", "expert_shared_count");
  importer.copy_number("routed_scaling_factor", "expert_weights_scale");
  importer.set("expert_weights_norm", config.flag("norm_topk_prob") == true);
  importer.set("expert_gating_func", uint32_t{is_third ? 2U : 1U});
  if ((is_third || method != "greedy") && config.count("n_group") != config.count("topk_group")) {
    importer.copy_count("n_group", "expert_group_count");
    importer.copy_count("topk_group", "expert_group_used_count");
  }
  importer.take_tensor("layers.#.mlp.gate.e_score_correction_bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, config.count("n_routed_experts"));
}

void take_deepseek2_matrices(Importer& importer) {
  importer.take("layers.#.self_attn.q_a_proj", "blk.#.attn_q_a");
  importer.take("layers.#.self_attn.q_b_proj", "blk.#.attn_q_b");
  importer.take("layers.#.self_attn.kv_a_proj_with_mqa", "blk.#.attn_kv_a_mqa");
}

void import_deepseek2(Importer& importer) {
  const bool is_third = importer.config().text("model_type") == "deepseek_v3";
  importer.assume(
      is_third
          ? R"({"scoring_func": "sigmoid", "norm_topk_prob": true, "routed_scaling_factor": 2.5, "first_k_dense_replace": 3})"
          : R"({"scoring_func": "softmax"})");
  const Config& config = importer.config();
  require_silu(config);
  if (config.flag("rope_interleave") == false) throw config.unsupported("rope_interleave", "true");
  import_sizes(importer);
  const uint32_t latent = config.count("kv_lora_rank");
  const uint32_t plain = config.count("qk_nope_head_dim");
  const uint32_t rope_size = config.count("qk_rope_head_dim");
  import_rope(importer, rope_size, kDeepseek2Rotary);
  importer.set("attention.head_count_kv", uint32_t{1});
  importer.set("attention.q_lora_rank", config.count_or_zero("q_lora_rank"));
  importer.set("attention.kv_lora_rank", latent);
  importer.set("attention.key_length", latent + rope_size);
  importer.set("attention.value_length", latent);
  importer.set("attention.key_length_mla", plain + rope_size);
  importer.copy_count("v_head_dim", "attention.value_length_mla");

  importer.leave_out(str("layers.{}.", importer.layers()), kUnusedMtpLayers);
  if (config.flag("attention_bias") == true) importer.require("layers.#.self_attn.kv_a_proj_with_mqa.bias");
  take_deepseek2_matrices(importer);
  importer.take("layers.#.self_attn.q_a_layernorm", "blk.#.attn_q_a_norm");
  importer.take("layers.#.self_attn.kv_a_layernorm", "blk.#.attn_kv_a_norm");
  const bool is_split = importer.has("layers.0.self_attn.embed_q.weight");  // by MLX
  importer.take("layers.#.self_attn.embed_q", "blk.#.attn_k_b");
  importer.take("layers.#.self_attn.unembed_out", "blk.#.attn_v_b");
  for (uint32_t layer = 0; layer < importer.layers() && !is_split; ++layer) {
    const Tensor both = importer.extract(str("layers.{}.self_attn.kv_b_proj.weight", layer));
    const auto [keys, values] =
        split_expansion(both, config.count("num_attention_heads"), plain, config.count("v_head_dim"));
    importer.add(str("blk.{}.attn_k_b.weight", layer), keys);
    importer.add(str("blk.{}.attn_v_b.weight", layer), values);
  }
  import_routing(importer, is_third);
  import_usual_names(importer);
}

class LatentAttention {
 public:
  explicit LatentAttention(Network& net)
      : net_(net),
        heads_(net.count("attention.head_count")),
        latent_(net.count("attention.kv_lora_rank")),
        rope_size_(net.count("rope.dimension_count")),
        query_size_(net.count("attention.key_length_mla", net.count("attention.key_length"))),
        value_size_(net.count("attention.value_length_mla", net.count("attention.value_length"))),
        rope_(read_rope(net, rope_size_, Pairing::neighbours, kDeepseek2Rotary)) {
    if (query_size_ <= rope_size_) throw Error("the model's keys have no features beside the rotary ones");
    if (net.number("attention.temperature_scale", 0) != 0)
      throw Error("the model's attention.temperature_scale is not supported");
  }

  Value operator()(Value x) {
    const size_t plain = query_size_ - rope_size_;
    const auto [key_matrices, value_matrices] = expansions();
    const Value queries = project_queries(x);
    const auto part = [&](size_t first, size_t count) {
      return net_.add(SelectColumns{queries, {}, columns_of_each(heads_ * query_size_, query_size_, first, count)});
    };
    const Value absorbed = net_.add(ExpertMatmul{.input = part(0, plain), .matrices = key_matrices});
    const Value whole_queries = join_heads(absorbed, part(plain, rope_size_));

    const std::vector<Value> compressed = net_.project(
        x, split_rows(net_.matrix("attn_kv_a_mqa", latent_ + rope_size_, net_.width(x)), {latent_, rope_size_}));
    const Value keys = join_heads(norm("attn_kv_a_norm.weight", compressed[0]), compressed[1]);
    const double scale = yarn_score_factor(net_) / std::sqrt(query_size_);
    const Value attended =
        net_.attend({whole_queries, keys, keys}, {heads_, 1, latent_ + rope_size_}, {.scale = scale});
    const Value latents =
        net_.add(SelectColumns{attended, {}, columns_of_each(net_.width(attended), latent_ + rope_size_, 0, latent_)});
    return net_.add(ExpertMatmul{.input = latents, .matrices = value_matrices});
  }

 private:
  Value norm(std::string_view gain, Value x) {
    return net_.rms_norm(x, net_.floats(gain, {net_.width(x)}), kLatentEpsilon);
  }

  Value project_queries(Value x) {
    if (net_.has("attn_q.weight")) return net_.linear("attn_q", x, heads_ * query_size_);
    const Value narrow = net_.linear("attn_q_a", x, net_.count("attention.q_lora_rank"));
    return net_.linear("attn_q_b", norm("attn_q_a_norm.weight", narrow), heads_ * query_size_);
  }

  /// Each head's latent features, and then its rotary ones after RoPE.
  Value join_heads(Value latents, Value rest) {
    std::vector<uint32_t> columns;
    for (size_t head = 0; head < net_.width(rest) / rope_size_; ++head) {
      for (size_t i = 0; i < latent_; ++i) columns.push_back(head * latent_ + i);
      for (size_t i = 0; i < rope_size_; ++i) columns.push_back(net_.width(latents) + head * rope_size_ + i);
    }
    return net_.add(SelectColumns{latents, net_.add(Rope{rest, rope_size_, rope_}), std::move(columns)});
  }

  /// Older files hold the two as one matrix.
  std::pair<std::vector<Linear>, std::vector<Linear>> expansions() {
    const size_t plain = query_size_ - rope_size_;
    if (net_.has("attn_k_b.weight")) {
      net_.ignore("attn_kv_b.weight");
      return {net_.stack("attn_k_b", heads_, latent_, plain), net_.stack("attn_v_b", heads_, value_size_, latent_)};
    }
    const auto [keys, values] = split_expansion(
        net_.tensor("attn_kv_b.weight", {heads_ * (plain + value_size_), latent_}), heads_, plain, value_size_);
    std::pair<std::vector<Linear>, std::vector<Linear>> both;
    for (size_t head = 0; head < heads_; ++head) {
      both.first.push_back({matrix_at(keys, head)});
      both.first.back().weight.name += ".transposed";  // its inputs say nothing of the file's columns
      both.second.push_back({matrix_at(values, head)});
    }
    return both;
  }

  Network& net_;
  size_t heads_, latent_, rope_size_, query_size_, value_size_;
  std::shared_ptr<const RopeParameters> rope_;
};

Value build_deepseek2(Network& net) {
  LatentAttention attention(net);
  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    x = net.add_linear("attn_output", attention(net.rms_norm("attn_norm", x)), x);
    const Value normed = net.rms_norm("ffn_norm", x);
    if (net.layer() < net.count("leading_dense_block_count", 0)) {
      x = net.add_linear("ffn_down", net.gated(normed, Activation::silu), x);
      return;
    }
    // Some files of models with this bias leave out that they score by a sigmoid.
    if (net.has("exp_probs_b.bias") && net.count("expert_gating_func", 0) == 0)
      throw Error("the model lacks the key {}; get a newer file", net.key("expert_gating_func"));
    const size_t shared = net.count("expert_feed_forward_length") * net.count("expert_shared_count");
    x = net.add_linear("ffn_down_shexp", shared_expert(net, normed, shared), x);
    x = mix_experts(net, normed, x, {.normalizes = false});
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family deepseek2_family() {
  return {.name = "deepseek2",
          .model_types = {"deepseek_v2", "deepseek_v3"},
          .import = import_deepseek2,
          .build = build_deepseek2,
          .take_matrices = take_deepseek2_matrices};
}

}  // namespace infer
