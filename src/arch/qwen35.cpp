// Qwen3.5 and 3.6: three gated delta-rule layers for each of gated attention, perhaps with experts, and an MTP head.
#include <cmath>
#include <numeric>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kQwen35Period = 4;

/// In transformers, consecutive value heads share a key head. In GGUF, those that are `keys` apart do.
class HeadOrder {
 public:
  explicit HeadOrder(const Importer& importer)
      : keys_(importer.count("ssm.group_count")),
        values_(importer.count("ssm.time_step_rank")),
        size_(importer.count("ssm.inner_size") / values_),
        unmoved_(2 * keys_ * importer.count("ssm.state_size")) {}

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

void take_qwen35_matrices(Importer& importer) {
  const HeadOrder order(importer);
  importer.take("layers.#.linear_attn.in_proj_qkv", "blk.#.attn_qkv", order.mixed());
  importer.take("layers.#.linear_attn.in_proj_z", "blk.#.attn_gate", order.values());
  importer.take("layers.#.linear_attn.in_proj_a", "blk.#.ssm_alpha", order.heads());
  importer.take("layers.#.linear_attn.in_proj_b", "blk.#.ssm_beta", order.heads());
  importer.take("layers.#.linear_attn.out_proj", "blk.#.ssm_out");
  for (const char* name : {"ssm_out.weight", "ssm_out.weight.lora_a"})
    importer.change(name, [&](const Tensor& matrix) { return order.columns(matrix); });
  importer.take("layers.#.mlp.shared_expert_gate", "blk.#.ffn_gate_inp_shexp");
}

/// Gives whether the taps are as MLX stores them, which goes with gains that have had their one added.
bool import_delta_layers(Importer& importer) {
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

  take_qwen35_matrices(importer);
  const Importer::Transform mixed = HeadOrder(importer).mixed();
  const Importer::Transform heads = HeadOrder(importer).heads();
  bool is_as_in_mlx = false;
  importer.take("layers.#.linear_attn.conv1d", "blk.#.ssm_conv1d", [&](const Tensor& taps) {
    is_as_in_mlx = taps.shape.size() == 3 && taps.shape[1] > 1;
    return mixed(as_matrix(taps));
  });
  importer.take_tensor("layers.#.linear_attn.dt_bias", "blk.#.ssm_dt.bias", heads);
  importer.take_tensor("layers.#.linear_attn.A_log", "blk.#.ssm_a", [&](const Tensor& logs) {
    return with_each_weight(heads(logs), [](float log) { return -std::exp(log); });
  });
  return is_as_in_mlx;
}

/// It becomes one more layer.
void import_mtp_head(Importer& importer) {
  const uint32_t layer = importer.layers();
  importer.replace_prefix("mtp.layers.0.", str("layers.{}.", layer));
  importer.set_layers(layer + 1);
  importer.set("nextn_predict_layers", uint32_t{1});
  importer.take("mtp.fc", str("blk.{}.nextn.eh_proj", layer));
  importer.take("mtp.pre_fc_norm_embedding", str("blk.{}.nextn.enorm", layer));
  importer.take("mtp.pre_fc_norm_hidden", str("blk.{}.nextn.hnorm", layer));
  importer.take("mtp.norm", str("blk.{}.nextn.shared_head_norm", layer));
  importer.leave_out("mtp.layers.", kUnusedMtpLayers);
}

void import_qwen35(Importer& importer) {
  importer.assume(R"({"head_dim": 256, "partial_rotary_factor": 0.25})");
  const Config& config = importer.config();
  require_silu(config);
  import_rope(importer, import_sizes(importer), {.may_be_partial = true});
  // Images would need these sections. For text, all have the same position.
  const auto rotary = config.section("rope_parameters");
  const std::vector<float> given = rotary ? rotary->numbers("mrope_section") : std::vector<float>();
  std::vector<int32_t> sections = {11, 11, 10, 0};
  for (size_t i = 0; i < std::min(given.size(), sections.size()); ++i)
    sections[i] = static_cast<int32_t>(std::clamp(given[i], 0.0F, 1e6F));
  importer.set("rope.dimension_sections", sections);

  const uint32_t period = config.optional_count("full_attention_interval").value_or(kQwen35Period);
  std::vector<bool> is_recurrent = layers_of_type(importer, "linear_attention", period);
  if (importer.has("mtp.fc.weight")) import_mtp_head(importer);
  is_recurrent.resize(importer.layers());
  importer.set("full_attention_interval", period);
  importer.set("attention.recurrent_layers", is_recurrent);

  importer.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm");
  import_usual_names(importer);
  if (!import_delta_layers(importer)) importer.change("norm.weight", plus_one);
  importer.take("layers.#.linear_attn.norm", "blk.#.ssm_norm");
}

void import_qwen35moe(Importer& importer) {
  import_qwen35(importer);
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.copy_count("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
  importer.change("ffn_gate_inp_shexp.weight", [](const Tensor& row) { return reshaped(row, {row.columns()}); });
  import_experts(importer, importer.config().count("num_experts"));
}

/// Two matrices, which a file may hold as one.
std::vector<Linear> pair_of(Network& net, std::string_view both, const std::array<std::string_view, 2>& names,
                            const std::vector<size_t>& rows, size_t columns) {
  if (net.has(str("{}.weight", both))) return split_rows(net.matrix(both, rows[0] + rows[1], columns), rows);
  return {net.matrix(names[0], rows[0], columns), net.matrix(names[1], rows[1], columns)};
}

Value delta_layer(Network& net, Value x) {
  const size_t key_size = net.count("ssm.state_size");
  const size_t keys = key_size * net.count("ssm.group_count");
  const size_t values = net.count("ssm.inner_size");
  const size_t heads = net.count("ssm.time_step_rank");
  const std::vector<Linear> large =
      pair_of(net, "attn_qkv_gate", {"attn_qkv", "attn_gate"}, {2 * keys + values, values}, net.width(x));
  std::vector<Linear> small = pair_of(net, "ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}, {heads, heads}, net.width(x));
  small[1].bias = net.floats("ssm_dt.bias", {heads});
  std::vector<Linear> all = split_rows(large[0], {keys, keys, values});
  all.insert(all.end(), {large[1], small[0], small[1]});
  const std::vector<Value> projected = net.project(x, std::move(all));

  const Tensor taps = net.tensor("ssm_conv1d.weight", {2 * keys + values, net.count("ssm.conv_kernel")});
  const auto mixed = [&](size_t part) {
    return net.convolve(slice_rows(taps, part * keys, net.width(projected[part])), projected[part], Activation::silu);
  };
  const auto of_length = [&](Value each, double length) {
    return net.rms_norm(each, std::vector<float>(key_size, length / std::sqrt(key_size)), 1e-6 / key_size);
  };
  const Value recalled = net.add(DeltaRule{.queries = of_length(mixed(0), 1 / std::sqrt(key_size)),
                                           .keys = of_length(mixed(1), 1),
                                           .values = mixed(2),
                                           .decays = projected[5],
                                           .strengths = projected[4],
                                           .key_size = key_size,
                                           .rates = net.floats("ssm_a", {heads})});
  const Value normed = net.rms_norm("ssm_norm", net.wanted_rows(recalled), values / heads);
  return net.add(Elementwise{.input = projected[3], .activation = Activation::silu, .factor = normed});
}

/// Each query head is followed by its gate.
Value gated_attention(Network& net, Value x, const std::shared_ptr<const RopeParameters>& rope) {
  const Heads heads = net.heads();
  QueryKeyValue projected = net.project_heads(x, {2 * heads.queries, heads.keys, heads.size});
  const Value both = projected.queries;
  const auto half = [&](size_t first) {
    return net.add(SelectColumns{both, {}, columns_of_each(net.width(both), 2 * heads.size, first, heads.size)});
  };
  projected.queries = half(0);
  const Value attended = net.attend(net.rotate(net.norm_heads(projected, heads), heads, rope), heads);
  return net.add(Elementwise{.input = half(heads.size), .activation = Activation::sigmoid, .factor = attended});
}

Value add_second_half(Network& net, Value x) {
  const Value normed = net.rms_norm("post_attention_norm", x);
  if (net.count("expert_count", 0) > 0) {
    const size_t width = net.width(x);
    const Value shared =
        net.linear("ffn_down_shexp", shared_expert(net, normed, net.count("expert_shared_feed_forward_length")), width);
    const Value gate = net.project(normed, {net.row("ffn_gate_inp_shexp.weight", width)}).front();
    x = net.add(Elementwise{.input = gate, .activation = Activation::sigmoid, .factor = shared, .residual = x});
  }
  return add_feed_forward(net, normed, x);
}

Value build_qwen35(Network& net) {
  net.count("rope.dimension_count");  // required, since the usual default is the whole head
  const auto rope = read_rope(net, net.heads().size, Pairing::halves);
  const bool is_listed = net.metadata().is_array(net.key("attention.recurrent_layers"));
  const bool has_draft = net.expect_mtp_head();

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const Value normed = net.rms_norm("attn_norm", x);
    x = net.is_set_for_layer(is_listed ? "attention.recurrent_layers" : "full_attention_interval", kQwen35Period)
            ? net.add_linear("ssm_out", delta_layer(net, normed), x)
            : net.add_linear("attn_output", gated_attention(net, normed, rope), x);
    x = add_second_half(net, x);
  });
  const Value hidden = net.rms_norm("output_norm", x);
  const size_t width = net.width(hidden);
  if (has_draft) {
    net.add_mtp_head(hidden, [&](Value given) {
      const Value token = net.rms_norm("nextn.enorm", net.embed_tokens());
      const Value both =
          net.add(SelectColumns{token, net.rms_norm("nextn.hnorm", given), columns_of_each(2 * width, 1, 0, 1)});
      Value y = net.linear("nextn.eh_proj", both, width);
      y = net.add_linear("attn_output", gated_attention(net, net.rms_norm("attn_norm", y), rope), y);
      return net.rms_norm("nextn.shared_head_norm", add_second_half(net, y));
    });
  }
  return net.logits(hidden);
}

}  // namespace

Family qwen35_family() {
  return {.name = "qwen35",
          .model_types = {"qwen3_5_text"},
          .import = import_qwen35,
          .build = build_qwen35,
          .take_matrices = take_qwen35_matrices,
          .multimodal_types = {"qwen3_5"}};
}

Family qwen35moe_family() {
  return {.name = "qwen35moe",
          .model_types = {"qwen3_5_moe_text"},
          .import = import_qwen35moe,
          .build = build_qwen35,
          .take_matrices = take_qwen35_matrices,
          .multimodal_types = {"qwen3_5_moe"}};
}

}  // namespace infer
