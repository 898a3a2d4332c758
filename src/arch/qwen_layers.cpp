#include "arch/qwen_layers.h"

#include <cmath>
#include <numeric>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "base/rounded_math.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kHybridPeriod = 4;

/// From consecutive value heads to the order of the file.
class HeadOrder {
 public:
  HeadOrder(const Importer& importer, ValueHeads order)
      : keys_(importer.count("ssm.group_count")),
        values_(importer.count("ssm.time_step_rank")),
        size_(importer.count("ssm.inner_size") / values_),
        unmoved_(2 * keys_ * importer.count("ssm.state_size")) {
    if (order == ValueHeads::consecutive) keys_ = values_;  // so that nothing moves
  }

  // For rows of queries, keys and values; of values alone; and one for each value head.
  Importer::Transform mixed() const { return of_rows(unmoved_, size_); }
  Importer::Transform values() const { return of_rows(0, size_); }
  Importer::Transform heads() const { return of_rows(0, 1); }

  Tensor columns(const Tensor& matrix) const {
    return keys_ == values_ || matrix.columns() != values_ * size_ ? matrix : picked_columns(matrix, order(0, size_));
  }

 private:
  std::vector<size_t> order(size_t unmoved, size_t size) const {
    std::vector<size_t> result(unmoved + values_ * size);
    std::iota(result.begin(), result.end(), 0);
    for (size_t i = 0; i < values_ * size; ++i)
      result[unmoved + i] = unmoved + (i / size % keys_ * (values_ / keys_) + i / size / keys_) * size + i % size;
    return result;
  }

  /// The order is made only for a tensor that has so many rows, since the sizes alone may claim any number.
  Importer::Transform of_rows(size_t unmoved, size_t size) const {
    return [sizes = *this, unmoved, size](const Tensor& tensor) {
      const size_t rows = unmoved + sizes.values_ * size;
      if (tensor.shape.empty() || tensor.shape[0] != rows)
        throw Error("tensor {} should have {} rows", quote(tensor.name), rows);
      return reordered(tensor, sizes.order(unmoved, size));
    };
  }

  size_t keys_, values_, size_, unmoved_;
};

void import_delta_sizes(Importer& importer) {
  constexpr size_t kLargest = 1 << 12;
  const Config& config = importer.config();
  const uint32_t keys = config.count("linear_num_key_heads");
  const uint32_t values = config.count("linear_num_value_heads");
  const uint32_t key_size = config.count("linear_key_head_dim");
  const uint32_t size = config.count("linear_value_head_dim");
  if (values % keys != 0 || std::max({values, key_size, size}) > kLargest)
    throw config.unsupported("linear_num_value_heads", "a multiple of the key heads");
  importer.copy_count("linear_conv_kernel_dim", "ssm.conv_kernel");
  importer.set("ssm.group_count", keys);
  importer.set("ssm.state_size", key_size);
  importer.set("ssm.time_step_rank", values);
  importer.set("ssm.inner_size", values * size);
}

}  // namespace

std::optional<uint32_t> import_qwen_hybrid(Importer& importer) {
  const Config& config = importer.config();
  require_silu(config);
  import_rope(importer, import_sizes(importer), {.may_be_partial = true});
  import_delta_sizes(importer);
  const uint32_t period = config.optional_count("full_attention_interval").value_or(kHybridPeriod);
  std::vector<bool> is_recurrent = layers_of_type(importer, "linear_attention", period, "indexed_attention");
  const uint32_t layer = importer.layers();
  const bool has_mtp_head = importer.has("mtp.pre_fc_norm_hidden.weight");
  if (has_mtp_head) {
    importer.replace_prefix("mtp.layers.0.", str("layers.{}.", layer));
    importer.set_layers(layer + 1);
    importer.set("nextn_predict_layers", uint32_t{1});
    importer.take("mtp.pre_fc_norm_embedding", str("blk.{}.nextn.enorm", layer));
    importer.take("mtp.pre_fc_norm_hidden", str("blk.{}.nextn.hnorm", layer));
    importer.leave_out("mtp.layers.", kUnusedMtpLayers);
  }
  is_recurrent.resize(importer.layers());
  importer.set("full_attention_interval", period);
  importer.set("attention.recurrent_layers", is_recurrent);
  return has_mtp_head ? std::optional(layer) : std::nullopt;
}

void take_qwen_matrices(Importer& importer) {
  const HeadOrder order(importer, ValueHeads::tiled);
  importer.take("layers.#.linear_attn.in_proj_qkv", "blk.#.attn_qkv", order.mixed());
  importer.take("layers.#.linear_attn.in_proj_z", "blk.#.attn_gate", order.values());
  importer.take("layers.#.linear_attn.in_proj_a", "blk.#.ssm_alpha", order.heads());
  importer.take("layers.#.linear_attn.in_proj_b", "blk.#.ssm_beta", order.heads());
  importer.take("layers.#.linear_attn.out_proj", "blk.#.ssm_out");
  for (const char* name : {"ssm_out.weight", "ssm_out.weight.lora_a"})
    importer.change(name, [&](const Tensor& matrix) { return order.columns(matrix); });
  importer.take("layers.#.mlp.shared_expert_gate", "blk.#.ffn_gate_inp_shexp");
}

void import_qwen_tensors(Importer& importer, ValueHeads order) {
  import_usual_names(importer);
  const Importer::Transform mixed = HeadOrder(importer, order).mixed();
  const Importer::Transform heads = HeadOrder(importer, order).heads();
  bool is_as_in_mlx = false;  // whose gains have had their one added
  importer.take("layers.#.linear_attn.conv1d", "blk.#.ssm_conv1d", [&](const Tensor& taps) {
    is_as_in_mlx = taps.shape.size() == 3 && taps.shape[1] > 1;
    return mixed(as_matrix(taps));
  });
  importer.take_tensor("layers.#.linear_attn.dt_bias", "blk.#.ssm_dt.bias", heads);
  importer.take_tensor("layers.#.linear_attn.A_log", "blk.#.ssm_a", [&](const Tensor& logs) {
    return with_each_weight(heads(logs), [](float log) { return -math::exp(log); });
  });
  if (!is_as_in_mlx) importer.change("norm.weight", plus_one);
  importer.take("layers.#.linear_attn.norm", "blk.#.ssm_norm");
}

void import_qwen_experts(Importer& importer) {
  if (importer.config().flag("norm_topk_prob") == false) importer.set("expert_weights_norm", false);
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.copy_count("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
  importer.change("ffn_gate_inp_shexp.weight", [](const Tensor& row) { return reshaped(row, {row.columns()}); });
  import_experts(importer, importer.config().count("num_experts"));
}

QwenLayers::QwenLayers(Network& net, ValueHeads order, Activation output_gate)
    : net_(net), order_(order), output_gate_(output_gate), rope_(read_rope(net, net.heads().size, Pairing::halves)) {
  net.count("rope.dimension_count");  // required, since the usual default is the whole head
}

bool QwenLayers::is_recurrent() const {
  const bool is_listed = net_.metadata().is_array(net_.key("attention.recurrent_layers"));
  return net_.is_set_for_layer(is_listed ? "attention.recurrent_layers" : "full_attention_interval", kHybridPeriod);
}

/// For the queries, keys, values, output gates, strengths and decays.
std::vector<Linear> QwenLayers::delta_matrices(size_t width) {
  const size_t key_heads = net_.count("ssm.group_count");
  const size_t keys = net_.count("ssm.state_size") * key_heads;
  const size_t values = net_.count("ssm.inner_size");
  const size_t heads = net_.count("ssm.time_step_rank");
  std::vector<Linear> all;
  const auto add = [&](const std::vector<Linear>& more) { all.insert(all.end(), more.begin(), more.end()); };
  if (net_.has("ssm_in.weight")) {
    add(split_each_head(net_.matrix("ssm_in", 2 * keys + 2 * values, width), key_heads, {keys, keys, values, values}));
  } else {
    const std::vector<Linear> large =
        net_.pair("attn_qkv_gate", {"attn_qkv", "attn_gate"}, {2 * keys + values, values}, width);
    add(split_rows(large[0], {keys, keys, values}));
    add({large[1]});
  }
  if (net_.has("ssm_ba.weight")) {
    add(split_each_head(net_.matrix("ssm_ba", 2 * heads, width), key_heads, {heads, heads}));
  } else {
    add(net_.pair("ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}, {heads, heads}, width));
  }
  all.back().bias = net_.floats("ssm_dt.bias", {heads});
  return all;
}

Value QwenLayers::delta_rule(Value x) {
  const std::vector<Value> projected = net_.project(x, delta_matrices(net_.width(x)));
  const size_t key_size = net_.count("ssm.state_size");
  const size_t keys = net_.width(projected[1]);
  const size_t values = net_.width(projected[2]);
  const size_t heads = net_.width(projected[5]);
  const Tensor taps = net_.tensor("ssm_conv1d.weight", {2 * keys + values, net_.count("ssm.conv_kernel")});
  const auto mixed = [&](size_t part) {
    return net_.convolve(slice_rows(taps, part * keys, net_.width(projected[part])), projected[part], Activation::silu);
  };
  const auto of_length = [&](Value each, double length) {
    return net_.rms_norm(each, std::vector<float>(key_size, length / std::sqrt(key_size)), 1e-6 / key_size);
  };
  const Value recalled = net_.add(LinearAttention{.queries = of_length(mixed(0), 1 / std::sqrt(key_size)),
                                                  .keys = of_length(mixed(1), 1),
                                                  .values = mixed(2),
                                                  .decays = projected[5],
                                                  .strengths = projected[4],
                                                  .key_size = key_size,
                                                  .rates = net_.floats("ssm_a", {heads}),
                                                  .neighbours_share = order_ == ValueHeads::consecutive});
  const Value normed = net_.rms_norm("ssm_norm", net_.wanted_rows(recalled), values / heads);
  return net_.add(Elementwise{.input = projected[3], .activation = output_gate_, .factor = normed});
}

/// Each query head is followed by its gate.
Value QwenLayers::gated_attention(Value x, std::optional<Sparsity> sparsity) {
  const Heads heads = net_.heads();
  QueryKeyValue projected = net_.project_heads(x, {2 * heads.queries, heads.keys, heads.size});
  const Value both = projected.queries;
  const auto half = [&](size_t first) {
    return net_.add(SelectColumns{both, {}, columns_of_each(net_.width(both), 2 * heads.size, first, heads.size)});
  };
  projected.queries = half(0);
  const Value attended =
      net_.attend(net_.rotate(net_.norm_heads(projected, heads), heads, rope_), heads, {.sparsity = sparsity});
  return net_.add(Elementwise{.input = half(heads.size), .activation = Activation::sigmoid, .factor = attended});
}

Value QwenLayers::feed_forward(Value x, std::optional<Value> residual) {
  const size_t width = net_.width(x);
  if (net_.count("expert_count", 0) == 0) {
    const Value inner = net_.gated(x, Activation::silu);
    return residual ? net_.add_linear("ffn_down", inner, *residual) : net_.linear("ffn_down", inner, width);
  }
  const Value shared =
      net_.linear("ffn_down_shexp", shared_expert(net_, x, net_.count("expert_shared_feed_forward_length")), width);
  const Value gate = net_.project(x, {net_.row("ffn_gate_inp_shexp.weight", width)}).front();
  return mix_experts(
      net_, x,
      net_.add(Elementwise{.input = gate, .activation = Activation::sigmoid, .factor = shared, .residual = residual}));
}

}  // namespace infer
