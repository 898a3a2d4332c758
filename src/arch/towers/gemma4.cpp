// Gemma 4: Gemma's layer with RoPE by columns and rows, on an image of any shape and a fixed area.
#include <cfloat>
#include <cmath>

#include "arch/towers/kinds.h"
#include "formats/transforms.h"

namespace infer::towers {
namespace {

constexpr uint32_t kUsualGemma4Rows = 280;
constexpr size_t kMostGemma4Rows = 1120;

void import_gemma4_tower(const Source& source) {
  Importer& importer = source.importer;
  importer.alias({{"rms_norm_eps", "layer_norm_eps"}});
  importer.assume(R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12,
                      "num_key_value_heads": 12, "head_dim": 64, "layer_norm_eps": 1e-6, "pooling_kernel_size": 3,
                      "patch_size": 16, "image_size": 224})");
  importer.config().require("hidden_activation", R"("gelu_pytorch_tanh")");
  source.import_sizes();
  source.import_processor({0, 0, 0}, {1, 1, 1}, Filter::bicubic);
  importer.copy_count("num_key_value_heads", "attention.head_count_kv");
  importer.copy_count("head_dim", "attention.head_dim");
  importer.copy_count("pooling_kernel_size", "projector.scale_factor");
  importer.set("max_soft_tokens", source.processor.optional_count("max_soft_tokens").value_or(kUsualGemma4Rows));
  importer.metadata().set("clip.use_gelu", true);

  source.take_patch_embedding("patch_embedder.input_proj");
  importer.take_tensor("patch_embedder.position_embedding_table", "v.position_embd.weight");
  const std::string layer = "encoder.layers.#.";
  for (const auto& [theirs, ours] : {std::pair{"self_attn.q", "attn_q"},
                                     {"self_attn.k", "attn_k"},
                                     {"self_attn.v", "attn_v"},
                                     {"self_attn.o", "attn_out"},
                                     {"mlp.gate", "ffn_gate"},
                                     {"mlp.up", "ffn_up"},
                                     {"mlp.down", "ffn_down"}}) {
    importer.take(str("{}{}_proj.linear", layer, theirs), str("v.blk.#.{}", ours));
    for (const char* bound : {"input_min", "input_max", "output_min", "output_max"})
      importer.take_tensor(str("{}{}_proj.{}", layer, theirs, bound), str("v.blk.#.{}.{}", ours, bound),
                           [](const Tensor& one) { return reshaped(one, {1}); });
  }
  for (const auto& [theirs, ours] : {std::pair{"input_layernorm", "ln1"},
                                     {"self_attn.q_norm", "attn_q_norm"},
                                     {"self_attn.k_norm", "attn_k_norm"},
                                     {"post_attention_layernorm", "attn_post_norm"},
                                     {"pre_feedforward_layernorm", "ln2"},
                                     {"post_feedforward_layernorm", "ffn_post_norm"}})
    importer.take(layer + theirs, str("v.blk.#.{}", ours));
  importer.take_tensor("std_bias", "v.std_bias");
  importer.take_tensor("std_scale", "v.std_scale");
  importer.take("embed_vision.embedding_projection", "mm.input_projection");
}

/// The smaller models were trained with bounds on each matrix's inputs and outputs.
Value clipped_linear(const Builder& builder, std::string_view name, Value x) {
  const auto bounded = [&](const char* side, Value value) {
    const std::vector<float> least = builder.net.optional_floats(str("{}.{}_min", name, side), {1});
    const std::vector<float> most = builder.net.optional_floats(str("{}.{}_max", name, side), {1});
    if (least.empty() && most.empty()) return value;
    return builder.net.add(Elementwise{.input = value,
                                       .activation = Activation::bounded,
                                       .limit = most.empty() ? FLT_MAX : most[0],
                                       .factor_limit = least.empty() ? FLT_MAX : -least[0]});
  };
  return bounded("output", builder.linear(name, bounded("input", x)));
}

Value gemma4_layer(const Builder& builder, Value x, const std::shared_ptr<const RopeParameters>& rope) {
  Network& net = builder.net;
  const Heads heads = builder.heads();
  // Each half of a head pairs its own two halves. With the middle quarters swapped, the head's halves do.
  const auto paired = [&](const std::string& name, Value input) {
    const Value normed = builder.rms_norm(name + "_norm", clipped_linear(builder, name, input), heads.size);
    const size_t quarter = heads.size / 4;
    std::vector<uint32_t> order(net.width(normed));
    for (size_t i = 0; i < order.size(); ++i)
      order[i] = i / quarter % 4 == 1 ? i + quarter : i / quarter % 4 == 2 ? i - quarter : i;
    return net.add(SelectColumns{normed, {}, order});
  };
  const Value input = builder.rms_norm("ln1", x);
  const QueryKeyValue projected = {
      paired("attn_q", input), paired("attn_k", input),
      net.unit_norm(clipped_linear(builder, "attn_v", input), heads.size, net.number("attention.layer_norm_epsilon"))};
  const Value attended = net.attend(net.rotate(projected, heads, rope), heads, {.scale = 1});
  x = net.sum(builder.rms_norm("attn_post_norm", clipped_linear(builder, "attn_out", attended)), x);
  const Value normed = builder.rms_norm("ln2", x);
  const Value inner = net.add(Elementwise{clipped_linear(builder, "ffn_gate", normed), Activation::gelu, 1,
                                          clipped_linear(builder, "ffn_up", normed)});
  return net.sum(builder.rms_norm("ffn_post_norm", clipped_linear(builder, "ffn_down", inner)), x);
}

/// The largest multiples of `step` that keep the shape, and have at most so many squares of it.
Extent gemma4_extent(Extent image, size_t step, size_t squares) {
  const double factor = std::sqrt(static_cast<double>(squares * step * step) / image.area());
  Extent grid = {static_cast<size_t>(factor * image.width / step), static_cast<size_t>(factor * image.height / step)};
  if (grid.height == 0) grid = {std::clamp<size_t>(image.width / image.height, 1, squares), 1};
  if (grid.width == 0) grid = {1, std::clamp<size_t>(image.height / image.width, 1, squares)};
  return {grid.width * step, grid.height * step};
}

/// (x - std_bias) * std_scale, as a matrix.
Linear standardizing(Network& net, size_t width) {
  const std::vector<float> scales = net.floats("std_scale", {width});
  std::vector<float> bias = net.floats("std_bias", {width});
  std::vector<float> diagonal(width * width);
  for (size_t i = 0; i < width; ++i) {
    diagonal[i * width + i] = scales[i];
    bias[i] *= -scales[i];
  }
  return {Tensor::of_floats("std_scale", {width, width}, std::move(diagonal)), bias};
}

void build_gemma4_tower(const Builder& builder) {
  Network& net = builder.net;
  Tower& tower = builder.tower;
  const size_t width = builder.width();
  tower.merge = net.count("projector.scale_factor", 3);
  const size_t places = net.rows_of("position_embd.weight") / 2;
  const size_t rows = std::min({net.count("max_soft_tokens", kUsualGemma4Rows), kMostGemma4Rows, places / tower.merge});
  if (rows == 0) throw Error("it has {} positions, too few for any image", places);
  tower.position = [table = net.tensor("position_embd.weight", {2, places, width}), places](Extent /*grid*/, size_t x,
                                                                                            size_t y) {
    std::vector<float> sum = table.decode_rows(x, 1);
    std::ranges::transform(sum, table.decode_rows(places + y, 1), sum.begin(), std::plus());
    return sum;
  };
  for (size_t i = 0; i < Pixels::kChannels; ++i) tower.mean[i] += tower.deviation[i] /= 2;  // it takes 2 x - 1
  const auto rope = Builder::axial_rope(builder.axial_frequencies(100), {kColumnAxis, kRowAxis}, false);

  Value x = builder.embed_patches();
  net.for_each_layer([&] { x = gemma4_layer(builder, x, rope); });

  tower.lay_out = [rows, step = tower.patch_size * tower.merge](Extent image, size_t most_rows) {
    return one_tile(gemma4_extent(image, step, std::min(rows, most_rows)), step, "<|image>", "<image|>");
  };
  tower.marker = "<|image|>";
  tower.opener = "<|image>";
  tower.filler = "<pad>";
  tower.bidirectional_rows = rows;
  builder.finish({x}, [&](const std::vector<Value>& squares) {
    Value pooled = builder.average(squares[0], std::sqrt(width));
    if (net.has("std_scale")) pooled = net.project(pooled, {standardizing(net, width)}).front();
    return builder.linear("mm.input_projection",
                          net.unit_norm(pooled, width, net.number("attention.layer_norm_epsilon")));
  });
}

}  // namespace

Kind gemma4_kind() { return {"gemma4v", {"gemma4"}, import_gemma4_tower, build_gemma4_tower}; }

}  // namespace infer::towers
