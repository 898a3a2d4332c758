// SmolVLM (Idefics3) and Gemma 3: SigLIP on squares of one size.
#include <cmath>

#include "arch/llama_like.h"
#include "arch/towers/kinds.h"
#include "base/memory.h"
#include "formats/transforms.h"

namespace infer::towers {
namespace {

/// Idefics3's processor has this limit of its own.
constexpr size_t kLongestIdeficsEdge = 4096;

void import_siglip(const Source& source, Filter filter) {
  Importer& importer = source.importer;
  importer.assume(R"({"intermediate_size": 3072, "num_hidden_layers": 12, "image_size": 224, "layer_norm_eps": 1e-6})");
  importer.config().require("hidden_act", R"("gelu_pytorch_tanh")");
  source.import_sizes();
  source.import_processor({0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}, filter);
  importer.metadata().set("clip.use_gelu", true);
  source.take_patch_embedding("embeddings.patch_embedding");
  importer.take("embeddings.position_embedding", "v.position_embd");
  importer.take("encoder.layers.#.layer_norm1", "v.blk.#.ln1");
  for (const char* part : {"q", "k", "v", "out"})
    importer.take(str("encoder.layers.#.self_attn.{}_proj", part), str("v.blk.#.attn_{}", part));
  importer.take("encoder.layers.#.layer_norm2", "v.blk.#.ln2");
  importer.take("encoder.layers.#.mlp.fc1", "v.blk.#.ffn_up");
  importer.take("encoder.layers.#.mlp.fc2", "v.blk.#.ffn_down");
  importer.take("post_layernorm", "v.post_ln");
  importer.ignore_all("head.");
}

void import_idefics3(const Source& source) {
  Importer& importer = source.importer;
  importer.assume(R"({"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32})");
  import_siglip(source, Filter::lanczos);
  source.processor.require("do_image_splitting", "true");
  const std::optional<Config> tile = source.processor.section("max_image_size");
  if (tile && tile->count("longest_edge") != importer.count("image_size"))
    throw source.processor.unsupported("max_image_size", "the tower's image_size");
  if (const std::optional<Config> size = source.processor.section("size"))
    importer.set("preproc_image_size", size->count("longest_edge"));
  importer.set("projector.scale_factor", source.model.optional_count("scale_factor").value_or(2));
  importer.take("connector.modality_projection.proj", "mm.model.fc");
}

void import_gemma3_tower(const Source& source) {
  Importer& importer = source.importer;
  importer.assume(R"({"hidden_size": 768, "num_attention_heads": 12, "patch_size": 16})");
  import_siglip(source, Filter::bilinear);
  if (source.processor.is_set("do_pan_and_scan")) throw source.processor.unsupported("do_pan_and_scan", "false");
  const auto side = static_cast<size_t>(std::sqrt(source.model.optional_count("mm_tokens_per_image").value_or(256)));
  importer.set("projector.scale_factor",
               static_cast<uint32_t>(importer.count("image_size") / importer.count("patch_size") / side));
  importer.take("multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm", plus_one);
  importer.take_tensor("multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight");
}

Value siglip_features(const Builder& builder, size_t usual_merge) {
  Network& net = builder.net;
  Tower& tower = builder.tower;
  const size_t side = net.count("image_size") / tower.patch_size;
  tower.merge = net.count("projector.scale_factor", usual_merge);
  if (side == 0 || side % tower.merge != 0) throw Error("its {} patches a side do not merge by {}", side, tower.merge);
  tower.position = [table = net.tensor("position_embd.weight", {side * side, builder.width()})](
                       Extent grid, size_t x, size_t y) { return table.decode_rows(y * grid.width + x, 1); };
  Value x = builder.embed_patches();
  net.for_each_layer([&] { x = builder.siglip_layer(x, nullptr); });
  return net.layer_norm("post_ln", x);
}

/// With its longer side set, and the other in proportion, rounded down and then up to a multiple of `step`.
Extent with_longer_side(Extent image, size_t longer, size_t step) {
  const double ratio = static_cast<double>(image.width) / image.height;
  const auto rounded = [&](double side) { return std::max<size_t>(1, round_up(static_cast<size_t>(side), step)); };
  return image.width >= image.height ? Extent{longer, rounded(longer / ratio)}
                                     : Extent{rounded(longer * ratio), longer};
}

/// Tiles of an enlarged copy, row by row, and then the whole image as one more.
ImageLayout idefics3_layout(Extent image, size_t longest, size_t side, size_t rows) {
  const std::string fence = "<fake_token_around_image>";
  const Extent scaled = with_longer_side(image, longest, 2);
  Extent tiled = with_longer_side(scaled, round_up(std::max(scaled.width, scaled.height), side), side);
  tiled = {std::max(tiled.width, side), std::max(tiled.height, side)};
  ImageLayout layout{.resizes = {scaled, tiled}, .after = fence};
  std::string before;
  if (tiled.area() > side * side) {
    for (size_t y = 0; y < tiled.height / side; ++y, before = "\n") {
      for (size_t x = 0; x < tiled.width / side; ++x) {
        layout.tiles.push_back({1, x * side, y * side, {side, side}});
        layout.runs.push_back({str("{}{}<row_{}_col_{}>", std::exchange(before, ""), fence, y + 1, x + 1), rows});
      }
    }
    layout.resizes.push_back({side, side});
    before += "\n";
  }
  layout.tiles.push_back({layout.resizes.size() - 1, 0, 0, {side, side}});
  layout.runs.push_back({before + fence + "<global-img>", rows});
  return layout;
}

void build_idefics3(const Builder& builder) {
  Tower& tower = builder.tower;
  const Value features = siglip_features(builder, 2);
  const size_t side = builder.net.count("image_size");
  const size_t longest = std::min(builder.net.count("preproc_image_size", 4 * side), kLongestIdeficsEdge);
  tower.lay_out = [side, longest, rows = tower.grid_of({side, side}).area()](Extent image, size_t most_rows) {
    for (size_t edge = longest;; edge = (edge - 1) / side * side) {
      ImageLayout layout = idefics3_layout(image, edge, side, rows);
      if (layout.tiles.size() * rows <= most_rows || edge <= side) return layout;
    }
  };
  tower.filter = Filter::lanczos;
  tower.marker = tower.filler = "<image>";
  tower.opener = "<fake_token_around_image>";
  builder.finish({features},
                 [&](const std::vector<Value>& squares) { return builder.linear("mm.model.fc", squares[0]); });
}

void build_gemma3_tower(const Builder& builder) {
  Network& net = builder.net;
  Tower& tower = builder.tower;
  const Value features = siglip_features(builder, 4);
  const size_t side = net.count("image_size");
  tower.lay_out = [side, row_pixels = tower.patch_size * tower.merge](Extent /*image*/, size_t /*most_rows*/) {
    return one_tile({side, side}, row_pixels, "\n\n<start_of_image>", "<end_of_image>\n\n");
  };
  tower.filter = Filter::bilinear;
  tower.marker = tower.opener = "<start_of_image>";
  tower.filler = "<pad>";
  tower.bidirectional_rows = tower.grid_of({side, side}).area();
  builder.finish({features}, [&](const std::vector<Value>& squares) {
    constexpr std::string_view kMatrix = "mm.input_projection.weight";
    const Tensor matrix = transposed(net.tensor(kMatrix, {builder.width(), net.columns_of(kMatrix)}));
    return net.project(builder.rms_norm("mm.soft_emb_norm", builder.average(squares[0])), {{matrix}}).front();
  });
}

}  // namespace

Kind idefics3_kind() { return {"idefics3", {"idefics3", "smolvlm"}, import_idefics3, build_idefics3}; }
Kind gemma3_kind() { return {"gemma3", {"gemma3"}, import_gemma3_tower, build_gemma3_tower}; }

}  // namespace infer::towers
