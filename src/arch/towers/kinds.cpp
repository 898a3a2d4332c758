#include "arch/towers/kinds.h"

#include <cmath>

#include "arch/rotary.h"
#include "formats/transforms.h"

namespace infer::towers {

void Source::import_sizes() const {
  importer.set_layers(importer.config().count("num_hidden_layers"));
  importer.copy_count("hidden_size", "embedding_length");
  importer.copy_count("intermediate_size", "feed_forward_length");
  importer.copy_count("num_attention_heads", "attention.head_count");
  importer.copy_count("image_size", "image_size");
  importer.copy_count("patch_size", "patch_size");
  importer.copy_number("layer_norm_eps", "attention.layer_norm_epsilon");
  if (const std::optional<Config> rotary = importer.config().section("rope_parameters");
      rotary && rotary->number("rope_theta")) {
    importer.set("rope.freq_base", static_cast<float>(*rotary->number("rope_theta")));
  } else {
    importer.copy_number("rope_theta", "rope.freq_base");
  }
}

void Source::import_processor(const std::vector<float>& mean, const std::vector<float>& deviation,
                              Filter filter) const {
  for (const char* step : {"do_resize", "do_rescale"}) processor.require(step, "true");
  if (std::abs(processor.number("rescale_factor").value_or(1.0 / 255) * 255 - 1) > 1e-6)
    throw processor.unsupported("rescale_factor", "1/255");
  const auto copy = [&](const char* key, const std::vector<float>& usual, float neutral) {
    std::vector<float> given = processor.one_or_more(key);
    if (processor.flag("do_normalize") == false) given = {neutral};
    importer.set(key, given.empty() ? usual : given.size() == 1 ? std::vector(Pixels::kChannels, given[0]) : given);
  };
  copy("image_mean", mean, 0);
  copy("image_std", deviation, 1);
  if (processor.number("resample").value_or(static_cast<double>(filter)) != static_cast<double>(filter))
    importer.set("resample", processor.count_or_zero("resample"));
}

void Source::take_patch_embedding(std::string_view module) const {
  const size_t patch = importer.count("patch_size");
  importer.take(module, "v.patch_embd", [&](const Tensor& stored) {
    const bool is_channels_last = stored.shape.size() != 4 || stored.shape[1] != Pixels::kChannels;
    const Tensor matrix = as_matrix(stored);
    return reshaped(is_channels_last ? channels_first(matrix) : matrix,
                    {matrix.rows(), Pixels::kChannels, patch, patch});
  });
}

Tensor channels_first(const Tensor& matrix) {
  const size_t places = matrix.columns() / Pixels::kChannels;
  std::vector<size_t> order(places * Pixels::kChannels);
  for (size_t i = 0; i < order.size(); ++i) order[i] = i % places * Pixels::kChannels + i / places;
  return picked_columns(matrix, order);
}

Heads Builder::heads() const {
  Heads heads = net.heads();
  heads.size = net.count("attention.head_dim", heads.size);
  return heads;
}

Value Builder::rms_norm(std::string_view name, Value x, std::optional<size_t> size) const {
  return net.rms_norm(x, net.floats(str("{}.weight", name), {size.value_or(net.width(x))}),
                      net.number("attention.layer_norm_epsilon"));
}

Value Builder::embed_patches() const {
  const Shape shape = {width(), Pixels::kChannels, tower.patch_size, tower.patch_size};
  const auto product = [&](std::string_view name, std::vector<float> bias, std::optional<Value> sum) {
    const Linear linear = {as_matrix(net.tensor(name, shape)), std::move(bias)};
    return net.add(Matmul{tower.patches, {{linear, Activation::none, sum}}}).front();
  };
  tower.patches = net.add_given(Pixels::kChannels * tower.patch_size * tower.patch_size);
  if (tower.position) tower.positions = net.add_given(width());
  const Value x = product("patch_embd.weight", net.optional_floats("patch_embd.bias", {width()}), tower.positions);
  // Qwen's patches have two frames, which for an image are the same.
  return net.has("patch_embd.weight.1") ? product("patch_embd.weight.1", {}, x) : x;
}

std::shared_ptr<const RopeParameters> Builder::axial_rope(std::vector<float> frequencies, std::array<uint8_t, 2> axes,
                                                          bool neighbours) {
  RopeParameters rope{.frequencies = std::move(frequencies), .neighbours = neighbours};
  for (size_t i = 0; i < rope.frequencies.size(); ++i) rope.axes.push_back(axes[2 * i / rope.frequencies.size()]);
  return std::make_shared<const RopeParameters>(std::move(rope));
}

std::vector<float> Builder::axial_frequencies(double usual_base) const {
  if (heads().size % 4 != 0) throw Error("heads of {} features cannot rotate by rows and columns", heads().size);
  const std::vector<float> one =
      plain_rope(net.number("rope.freq_base", usual_base), heads().size / 2, Pairing::halves).frequencies;
  std::vector<float> both = one;
  both.insert(both.end(), one.begin(), one.end());
  return both;
}

Value Builder::siglip_layer(Value x, const std::shared_ptr<const RopeParameters>& rope) const {
  const QueryKeyValue projected = net.project_heads(net.layer_norm("ln1", x), heads());
  x = net.add_linear("attn_out", net.attend(rope ? net.rotate(projected, heads(), rope) : projected, heads()), x);
  // Older files have the two matrices under each other's names.
  const bool is_swapped = net.rows_of("ffn_down.weight") != width();
  const Value inner = linear(is_swapped ? "ffn_down" : "ffn_up", net.layer_norm("ln2", x), Activation::gelu);
  return net.add_linear(is_swapped ? "ffn_up" : "ffn_down", inner, x);
}

Value Builder::average(Value squares, double scale) const {
  const size_t count = tower.merge * tower.merge;
  return net.add(
      MixStreams{.input = {width(), squares}, .bias = std::vector(count, static_cast<float>(scale / count))});
}

Value Builder::linear(std::string_view name, Value x, Activation activation) const {
  return net.linear(name, x, net.rows_of(str("{}.weight", name)), activation);
}

void Builder::finish(const std::vector<Value>& features,
                     const std::function<Value(const std::vector<Value>&)>& project) const {
  constexpr size_t kLargestMerge = 16;
  if (tower.merge > kLargestMerge)
    throw Error("it merges {} patches a side, and the limit is {}", tower.merge, kLargestMerge);
  tower.head = net.build_apart([&] {
    std::vector<Value> squares(features.size());
    for (Value& each : squares) each = net.add_given(width() * tower.merge * tower.merge);
    return std::vector{tower.output = project(squares)};
  });
  tower.body = std::move(net).finish(features);
}

ImageLayout one_tile(Extent extent, size_t row_pixels, std::string before, std::string after) {
  const size_t rows = (extent.width / row_pixels) * (extent.height / row_pixels);
  return {{extent}, {{0, 0, 0, extent}}, {{std::move(before), rows}}, std::move(after)};
}

}  // namespace infer::towers
