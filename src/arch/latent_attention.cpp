#include "arch/latent_attention.h"

#include <cmath>

#include "arch/family.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr RotaryOptions kLatentRotary = {.yarn_scales_scores = true};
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

}  // namespace

void take_latent_matrices(Importer& importer) {
  importer.take("layers.#.self_attn.q_a_proj", "blk.#.attn_q_a");
  importer.take("layers.#.self_attn.q_b_proj", "blk.#.attn_q_b");
  importer.take("layers.#.self_attn.kv_a_proj_with_mqa", "blk.#.attn_kv_a_mqa");
}

void import_latent_attention(Importer& importer) {
  const Config& config = importer.config();
  if (config.flag("rope_interleave") == false) throw config.unsupported("rope_interleave", "true");
  import_sizes(importer);
  const uint32_t latent = config.count("kv_lora_rank");
  const uint32_t plain = config.count("qk_nope_head_dim");
  const uint32_t rope_size = config.count("qk_rope_head_dim");
  import_rope(importer, rope_size, kLatentRotary);
  importer.set("attention.head_count_kv", uint32_t{1});
  importer.set("attention.q_lora_rank", config.count_or_zero("q_lora_rank"));
  importer.set("attention.kv_lora_rank", latent);
  importer.set("attention.key_length", latent + rope_size);
  importer.set("attention.value_length", latent);
  importer.set("attention.key_length_mla", plain + rope_size);
  importer.copy_count("v_head_dim", "attention.value_length_mla");

  importer.leave_out(str("layers.{}.", importer.layers()), kUnusedMtpLayers);
  if (config.flag("attention_bias") == true) importer.require("layers.#.self_attn.kv_a_proj_with_mqa.bias");
  take_latent_matrices(importer);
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
}

LatentAttention::LatentAttention(Network& net)
    : net_(net),
      heads_(net.count("attention.head_count")),
      latent_(net.count("attention.kv_lora_rank")),
      rope_size_(net.count("rope.dimension_count")),
      query_size_(net.count("attention.key_length_mla", net.count("attention.key_length"))),
      value_size_(net.count("attention.value_length_mla", net.count("attention.value_length"))),
      rope_(read_rope(net, rope_size_, Pairing::neighbours, kLatentRotary)) {
  if (query_size_ <= rope_size_) throw Error("the model's keys have no features beside the rotary ones");
  if (net.number("attention.temperature_scale", 0) != 0)
    throw Error("the model's attention.temperature_scale is not supported");
}

Value LatentAttention::operator()(Value x, const Chooser& choose) {
  const size_t plain = query_size_ - rope_size_;
  const auto [key_matrices, value_matrices] = expansions();
  const bool is_narrowed = !net_.has("attn_q.weight");
  const Value narrow =
      is_narrowed ? norm("attn_q_a_norm.weight", net_.linear("attn_q_a", x, net_.count("attention.q_lora_rank"))) : x;
  const Value queries = net_.linear(is_narrowed ? "attn_q_b" : "attn_q", narrow, heads_ * query_size_);
  const auto part = [&](size_t first, size_t count) {
    return net_.add(SelectColumns{queries, {}, columns_of_each(heads_ * query_size_, query_size_, first, count)});
  };
  const Value absorbed = net_.add(ExpertMatmul{.input = part(0, plain), .matrices = key_matrices});
  const Value whole_queries = join_heads(absorbed, part(plain, rope_size_));

  const std::vector<Value> compressed = net_.project(
      x, split_rows(net_.matrix("attn_kv_a_mqa", latent_ + rope_size_, net_.width(x)), {latent_, rope_size_}));
  const Value keys = join_heads(norm("attn_kv_a_norm.weight", compressed[0]), compressed[1]);
  AttentionOptions options = {.scale = yarn_score_factor(net_) / std::sqrt(query_size_)};
  if (choose) options.sparsity = {1, choose(narrow)};
  const Value attended = net_.attend({whole_queries, keys, keys}, {heads_, 1, latent_ + rope_size_}, options);
  const Value latents =
      net_.add(SelectColumns{attended, {}, columns_of_each(net_.width(attended), latent_ + rope_size_, 0, latent_)});
  return net_.add(ExpertMatmul{.input = latents, .matrices = value_matrices});
}

Value LatentAttention::norm(std::string_view gain, Value x) {
  return net_.rms_norm(x, net_.floats(gain, {net_.width(x)}), kLatentEpsilon);
}

/// Each head's latent features, and then its rotary ones after RoPE.
Value LatentAttention::join_heads(Value latents, Value rest) {
  std::vector<uint32_t> columns;
  for (size_t head = 0; head < net_.width(rest) / rope_size_; ++head) {
    for (size_t i = 0; i < latent_; ++i) columns.push_back(head * latent_ + i);
    for (size_t i = 0; i < rope_size_; ++i) columns.push_back(net_.width(latents) + head * rope_size_ + i);
  }
  return net_.add(SelectColumns{latents, net_.add(Rope{rest, rope_size_, rope_}), std::move(columns)});
}

/// Older files hold the two as one matrix.
std::pair<std::vector<Linear>, std::vector<Linear>> LatentAttention::expansions() {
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

}  // namespace infer
