// Mistral 3: Pixtral, which is Llama's layer with RoPE by rows and columns, on an image of any shape.
#include <cmath>

#include "arch/rotary.h"
#include "arch/towers/kinds.h"
#include "base/memory.h"
#include "formats/transforms.h"

namespace infer::towers {
namespace {

void import_pixtral(const Source& source) {
  Importer& importer = source.importer;
  importer.assume(
      R"({"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
                      "image_size": 1024, "patch_size": 16, "hidden_act": "gelu", "layer_norm_eps": 1e-5})");
  const std::string activation = *importer.config().text("hidden_act");
  if (activation != "gelu" && activation != "silu") throw importer.config().unsupported("hidden_act", "gelu, silu");
  source.model.require("projector_hidden_act", R"("gelu")");
  source.model.require("vision_feature_layer", "-1");
  source.import_sizes();
  source.import_processor({kClipMean.begin(), kClipMean.end()}, {kClipDeviation.begin(), kClipDeviation.end()},
                          Filter::bicubic);
  importer.metadata().set("clip.use_" + activation, true);
  importer.set("spatial_merge_size", source.model.optional_count("spatial_merge_size").value_or(2));
  if (const std::optional<Config> size = source.processor.section("size"))
    importer.set("preproc_image_size", size->count("longest_edge"));
  if (const std::optional<double> epsilon = source.model.section("text_config")->number("rms_norm_eps"))
    importer.set("projector.layer_norm_epsilon", static_cast<float>(*epsilon));

  source.take_patch_embedding("patch_conv");
  importer.take("ln_pre", "v.pre_ln");
  const std::string layer = "transformer.layers.#.";
  importer.take(layer + "attention_norm", "v.blk.#.ln1");
  for (const char* part : {"q", "k"}) {
    importer.take(str("{}attention.{}_proj", layer, part), str("v.blk.#.attn_{}", part), [&](const Tensor& matrix) {
      return interleave_halves(matrix, importer.count("attention.head_count"));
    });
  }
  importer.take(layer + "attention.v_proj", "v.blk.#.attn_v");
  importer.take(layer + "attention.o_proj", "v.blk.#.attn_out");
  importer.take(layer + "ffn_norm", "v.blk.#.ln2");
  for (const char* part : {"gate", "up", "down"})
    importer.take(str("{}feed_forward.{}_proj", layer, part), str("v.blk.#.ffn_{}", part));
  importer.take("multi_modal_projector.norm", "mm.input_norm");
  importer.take("multi_modal_projector.patch_merger.merging_layer", "mm.patch_merger");
  importer.take("multi_modal_projector.linear_1", "mm.1");
  importer.take("multi_modal_projector.linear_2", "mm.2");
}

/// An image only shrinks, and a token follows each of its rows.
ImageLayout pixtral_layout(Extent image, size_t longest, size_t step) {
  const double ratio = std::max({1.0, 1.0 * image.width / longest, 1.0 * image.height / longest});
  const auto side = [&](size_t own) { return round_up(std::max<size_t>(1, own / ratio), step); };
  ImageLayout layout = one_tile({side(image.width), side(image.height)}, step, "", "[IMG_END]");
  layout.runs.assign(side(image.height) / step, {"[IMG_BREAK]", side(image.width) / step});
  layout.runs[0].before.clear();
  return layout;
}

void build_pixtral(const Builder& builder) {
  constexpr size_t kLongestEdge = 4096;
  Network& net = builder.net;
  Tower& tower = builder.tower;
  const Heads heads = builder.heads();
  const Activation activation =
      net.metadata().flag("clip.use_silu") == true ? Activation::silu : Activation::exact_gelu;
  // Rows take the even frequencies of a whole head, and columns the odd ones.
  const std::vector<float> all =
      plain_rope(net.number("rope.freq_base", 10000), heads.size, Pairing::neighbours).frequencies;
  std::vector<float> frequencies = builder.axial_frequencies(10000);
  for (size_t i = 0; i < all.size(); ++i) frequencies[i / 2 + i % 2 * all.size() / 2] = all[i];
  const auto rope = Builder::axial_rope(frequencies, {kRowAxis, kColumnAxis}, true);

  Value x = builder.rms_norm("pre_ln", builder.embed_patches());
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.project_heads(builder.rms_norm("ln1", x), heads);
    x = net.add_linear("attn_out", net.attend(net.rotate(projected, heads, rope), heads), x);
    x = net.add_linear("ffn_down", net.gated(builder.rms_norm("ln2", x), activation), x);
  });
  const bool merges = net.has("mm.patch_merger.weight");  // the first Pixtral does not
  tower.merge = merges ? net.count("spatial_merge_size", 2) : 1;
  if (merges)
    x = net.rms_norm(x, net.floats("mm.input_norm.weight", {builder.width()}),
                     net.number("projector.layer_norm_epsilon", 1e-5));
  net.ignore("token_embd.img_break");  // the language model has that token

  const size_t step = tower.patch_size * tower.merge;
  tower.lay_out = [step, longest = std::min(net.count("preproc_image_size", net.count("image_size")), kLongestEdge)](
                      Extent image, size_t most_rows) {
    for (size_t edge = longest;; edge = (edge - 1) / step * step) {
      ImageLayout layout = pixtral_layout(image, edge, step);
      if (layout.runs.size() * layout.runs[0].rows <= most_rows || edge <= step) return layout;
    }
  };
  tower.marker = tower.filler = "[IMG]";
  tower.opener = "[IMG_BREAK]";
  builder.finish({x}, [&](const std::vector<Value>& squares) {
    Value merged = squares[0];
    if (merges) {  // its matrix takes each feature of all patches in turn
      std::vector<uint32_t> order(net.width(merged));
      const size_t count = tower.merge * tower.merge;
      for (size_t i = 0; i < order.size(); ++i) order[i] = i % count * builder.width() + i / count;
      merged = builder.linear("mm.patch_merger", net.add(SelectColumns{merged, {}, order}));
    }
    return builder.linear("mm.2", builder.linear("mm.1", merged, Activation::exact_gelu));
  });
}

}  // namespace

Kind pixtral_kind() { return {"pixtral", {"mistral3"}, import_pixtral, build_pixtral}; }

}  // namespace infer::towers
