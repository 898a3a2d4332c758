// Qwen3-VL, Qwen3.5 and Qwen4: SigLIP with RoPE, on an image of any shape.
#include <algorithm>
#include <cmath>

#include "arch/towers/kinds.h"
#include "formats/transforms.h"

namespace infer::towers {
namespace {

constexpr size_t kQwenFrames = 2;
constexpr uint32_t kLeastQwenPixels = 1 << 16;
constexpr uint32_t kMostQwenPixels = 1 << 24;

void import_qwen_tower(const Source& source) {
  Importer& importer = source.importer;
  importer.alias({{"depth", "num_hidden_layers"}, {"num_heads", "num_attention_heads"}});
  const uint32_t patch = importer.config().optional_count("patch_size").value_or(16);
  const auto side =
      static_cast<size_t>(std::sqrt(importer.config().optional_count("num_position_embeddings").value_or(2304)));
  importer.assume(
      str(R"({{"num_hidden_layers": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_attention_heads": 16,
                          "patch_size": 16, "spatial_merge_size": 2, "layer_norm_eps": 1e-6, "image_size": {}}})",
          side * patch));
  const Config& config = importer.config();
  config.require("hidden_act", R"("gelu_pytorch_tanh")");
  source.import_sizes();
  source.import_processor({0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}, Filter::bicubic);
  importer.copy_count("spatial_merge_size", "spatial_merge_size");
  importer.metadata().set("clip.use_gelu", true);
  const Config size = source.processor.section("size").value_or(source.processor);
  importer.set("image_min_pixels", source.processor.optional_count("min_pixels")
                                       .value_or(size.optional_count("shortest_edge").value_or(kLeastQwenPixels)));
  importer.set("image_max_pixels", source.processor.optional_count("max_pixels")
                                       .value_or(size.optional_count("longest_edge").value_or(kMostQwenPixels)));

  const Tensor stored = importer.extract("patch_embed.proj.weight");
  const Tensor both = stored.columns() == Pixels::kChannels ? channels_first(as_matrix(stored)) : as_matrix(stored);
  for (const Tensor& frame : frames_of(both, patch)) importer.add(frame);
  importer.take_tensor("patch_embed.proj.bias", "v.patch_embd.bias");
  importer.take("pos_embed", "v.position_embd");
  importer.take("blocks.#.norm1", "v.blk.#.ln1");
  importer.take("blocks.#.attn.qkv", "v.blk.#.attn_qkv");
  importer.take("blocks.#.attn.proj", "v.blk.#.attn_out");
  importer.take("blocks.#.norm2", "v.blk.#.ln2");
  importer.take("blocks.#.mlp.linear_fc1", "v.blk.#.ffn_up");
  importer.take("blocks.#.mlp.linear_fc2", "v.blk.#.ffn_down");
  importer.take("merger.norm", "v.post_ln");
  importer.take("merger.linear_fc1", "mm.0");
  importer.take("merger.linear_fc2", "mm.2");

  std::vector<float> tapped = config.numbers("deepstack_visual_indexes");
  std::ranges::sort(tapped);
  std::vector<bool> is_tapped(importer.layers());
  for (size_t layer = 0, number = 0; layer < is_tapped.size(); ++layer) {
    const std::string merger = str("deepstack_merger_list.{}", number);
    if (!std::ranges::binary_search(tapped, static_cast<float>(layer)) || !importer.has(merger + ".norm.weight"))
      continue;
    is_tapped[layer] = true;
    ++number;
    for (const auto& [theirs, ours] : {std::pair{"norm", "norm"}, {"linear_fc1", "fc1"}, {"linear_fc2", "fc2"}})
      importer.take(str("{}.{}", merger, theirs), str("v.deepstack.{}.{}", layer, ours));
  }
  importer.set("is_deepstack_layers", is_tapped);
}

/// The table is a square grid, which is stretched bilinearly so that the corners meet.
std::vector<float> stretched_position(const Tensor& table, size_t side, Extent grid, size_t x, size_t y) {
  const auto place = [&](size_t index, size_t count) {
    return static_cast<float>(index * (side - 1)) / static_cast<float>(std::max<size_t>(count - 1, 1));
  };
  const float across = place(x, grid.width);
  const float down = place(y, grid.height);
  std::vector<float> sum(table.columns());
  for (const float row : {std::floor(down), std::floor(down) + 1}) {
    for (const float column : {std::floor(across), std::floor(across) + 1}) {
      const float weight = (1 - std::abs(down - row)) * (1 - std::abs(across - column));
      const std::vector<float> corner =
          table.decode_rows(std::min<size_t>(row, side - 1) * side + std::min<size_t>(column, side - 1), 1);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * corner[i];
    }
  }
  return sum;
}

/// The nearest multiples of `step` whose area is within the bounds.
Extent qwen_extent(Extent image, size_t step, size_t least, size_t most) {
  const auto each_side = [&](const auto& in_steps) {
    const auto side = [&](size_t own) { return std::max<size_t>(1, in_steps(static_cast<double>(own))) * step; };
    return Extent{side(image.width), side(image.height)};
  };
  const double nearest =
      std::nearbyint(1.0 * image.width / step) * std::nearbyint(1.0 * image.height / step) * step * step;
  const auto area = static_cast<double>(image.area());
  Extent chosen =
      nearest > most    ? each_side([&](double side) { return std::floor(side / std::sqrt(area / most) / step); })
      : nearest < least ? each_side([&](double side) { return std::ceil(side * std::sqrt(least / area) / step); })
                        : each_side([&](double side) { return std::nearbyint(side / step); });
  // The processor refuses a strip that is so thin that it stays too large.
  for (size_t* side : {&chosen.width, &chosen.height})
    *side = std::min(*side, std::max(step, most / step / step * step));
  return chosen;
}

void build_qwen_tower(const Builder& builder) {
  Network& net = builder.net;
  Tower& tower = builder.tower;
  tower.merge = net.count("spatial_merge_size", 2);
  const auto side = static_cast<size_t>(std::sqrt(net.rows_of("position_embd.weight")));
  tower.position =
      std::bind_front(stretched_position, net.tensor("position_embd.weight", {side * side, builder.width()}), side);
  const auto rope = Builder::axial_rope(builder.axial_frequencies(10000), {kRowAxis, kColumnAxis}, false);

  // DeepStack: some layers' rows are projected too, and added after the language model's first layers.
  std::vector<Value> features(1);
  std::vector<std::string> mergers;
  Value x = builder.embed_patches();
  net.for_each_layer([&] {
    x = builder.siglip_layer(x, rope);
    const std::string merger = str("deepstack.{}", net.layer());
    if (tower.checkpoint.find(str("v.{}.norm.weight", merger)) == nullptr) return;
    features.push_back(x);
    mergers.push_back(merger);
  });
  features[0] = net.layer_norm("post_ln", x);

  const size_t step = tower.patch_size * tower.merge;
  tower.lay_out = [step, least = net.count("image_min_pixels", kLeastQwenPixels),
                   usual = std::min<size_t>(net.count("image_max_pixels", kMostQwenPixels), kMostQwenPixels)](
                      Extent image, size_t most_rows) {
    const size_t most = most_rows <= usual / step / step ? most_rows * step * step : usual;
    return one_tile(qwen_extent(image, step, std::min(least, most), most), step, "", "");
  };
  tower.marker = tower.filler = "<|image_pad|>";
  tower.framed = "<|vision_start|><|image_pad|><|vision_end|>";
  tower.opener = "<|vision_start|>";
  tower.has_coordinates = true;
  builder.finish(features, [&](const std::vector<Value>& squares) {
    Value rows = builder.linear("mm.2", builder.linear("mm.0", squares[0], Activation::exact_gelu));
    for (size_t i = 0; i < mergers.size(); ++i) {
      const Value inner = builder.linear(mergers[i] + ".fc1", net.layer_norm(mergers[i] + ".norm", squares[i + 1]),
                                         Activation::exact_gelu);
      rows = net.side_by_side(rows, builder.linear(mergers[i] + ".fc2", inner));
    }
    tower.deepstack_layers = mergers.size();
    return rows;
  });
}

}  // namespace

std::vector<Tensor> frames_of(const Tensor& both, size_t patch_size) {
  const size_t area = patch_size * patch_size;
  if (both.columns() != Pixels::kChannels * kQwenFrames * area) throw Error("its patches do not have two frames");
  std::vector<Tensor> frames(kQwenFrames);
  for (size_t frame = 0; frame < kQwenFrames; ++frame) {
    const std::vector<uint32_t> own = columns_of_each(both.columns(), kQwenFrames * area, frame * area, area);
    frames[frame] = reshaped(picked_columns(both, {own.begin(), own.end()}),
                             {both.rows(), Pixels::kChannels, patch_size, patch_size});
    frames[frame].name = frame == 0 ? "v.patch_embd.weight" : "v.patch_embd.weight.1";
  }
  return frames;
}

Kind qwen_kind() {
  return {"qwen3vl_merger",
          {"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_exp", "qwen4_moe"},
          import_qwen_tower,
          build_qwen_tower};
}

}  // namespace infer::towers
