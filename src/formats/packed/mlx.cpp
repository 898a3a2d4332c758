// MLX: a bitstream along each row, with a scale and a bias for each group; or small floats with a scale.
#include <algorithm>

#include "formats/packed/small_floats.h"
#include "formats/packed/unpacker.h"

namespace infer::packed {
namespace {

Shape with_columns(Shape shape, size_t columns) {
  shape.back() = columns;
  return shape;
}

struct FloatMode {
  std::string_view name;
  size_t bits, group;
};

constexpr FloatMode kFloatModes[] = {{"mxfp4", 4, 32}, {"mxfp8", 8, 32}, {"nvfp4", 4, 16}};

Tensor of_floats(std::string_view mode, const Shape& shape, const Tensor& words, const Tensor& scales) {
  if (mode == "mxfp4") return mxfp4_matrix(words, scales);
  if (mode == "nvfp4") return nvfp4_matrix(shape, words, scales, 1);
  return fp8_matrix(shape, words, kBlockCodes, [scales](size_t row, size_t column) {
    return e8m0(element_at<uint8_t>(scales, row * scales.columns() + column / kBlockCodes));
  });
}

void unpack_module(Unpacker& unpacker, const Config& settings) {
  const std::string mode = settings.text("mode").value_or("affine");
  const FloatMode* floats = std::ranges::find(kFloatModes, mode, &FloatMode::name);
  if (mode != "affine" && floats == std::end(kFloatModes))
    throw settings.unsupported("mode", "affine, mxfp4, mxfp8, nvfp4");
  const size_t bits = settings.count("bits");
  const size_t group = settings.count("group_size");
  if (bits > 8) throw settings.unsupported("bits", "up to 8");
  const Tensor words = unpacker.take("weight", Unpacker::words);
  const size_t columns = words.columns() * 32 / bits;
  if (words.shape.size() < 2 || words.columns() * 32 % bits != 0 || columns % group != 0)
    throw unpacker.damaged(
        str("tensor {} does not hold groups of {} codes of {} bits", quote(words.name), group, bits));
  const Shape by_group = with_columns(words.shape, columns / group);

  if (mode != "affine") {
    if (bits != floats->bits || group != floats->group) {
      throw settings.unsupported(bits != floats->bits ? "bits" : "group_size",
                                 str("{} bits in groups of {}", floats->bits, floats->group));
    }
    const Tensor scales = unpacker.take("scales", Unpacker::bytes, by_group);
    return unpacker.add(of_floats(mode, with_columns(words.shape, columns), words, scales), bits);
  }
  const Tensor scales = unpacker.take("scales", Unpacker::floats, by_group);
  const Tensor biases = unpacker.take("biases", Unpacker::floats, by_group);
  unpacker.add({.shape = with_columns(words.shape, columns),
                .bits = bits,
                .group = group,
                .read_codes = streams_along_rows(words, bits, columns),
                .terms = [=, groups = by_group.back()](size_t row, size_t number) {
                  return Terms{float_at(scales, row * groups + number), {}, float_at(biases, row * groups + number)};
                }});
}

}  // namespace

void unpack_mlx(Unpacker& unpacker, const Config& settings) {
  unpacker.for_each_module("scales", [&] {
    unpack_module(unpacker, settings.is_section(unpacker.module()) ? *settings.section(unpacker.module()) : settings);
  });
}

}  // namespace infer::packed
