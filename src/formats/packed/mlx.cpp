// MLX: a bitstream along each row, with a scale and a bias for each group; or MXFP4.
#include "formats/packed/unpacker.h"
#include "formats/transforms.h"

namespace infer::packed {
namespace {

Shape with_columns(Shape shape, size_t columns) {
  shape.back() = columns;
  return shape;
}

void unpack_module(Unpacker& unpacker, const Config& settings) {
  const std::string mode = settings.text("mode").value_or("affine");
  if (mode != "affine" && mode != "mxfp4") throw settings.unsupported("mode", "affine, mxfp4");
  const size_t bits = settings.count("bits");
  const size_t group = settings.count("group_size");
  if (bits > 8) throw settings.unsupported("bits", "up to 8");
  const Tensor words = unpacker.take("weight", Unpacker::words);
  const size_t columns = words.columns() * 32 / bits;
  if (words.shape.size() < 2 || words.columns() * 32 % bits != 0 || columns % group != 0)
    throw unpacker.damaged(
        str("tensor {} does not hold groups of {} codes of {} bits", quote(words.name), group, bits));
  const Shape by_group = with_columns(words.shape, columns / group);

  if (mode == "mxfp4") {
    if (bits != 4 || group != kBlockCodes)
      throw settings.unsupported(bits != 4 ? "bits" : "group_size", "4 bits in groups of 32");
    const Tensor exponents = unpacker.take("scales", Unpacker::bytes, by_group);
    Tensor pairs{words.name, by_group, exponents.encoding, words.view};
    pairs.shape.push_back(kBlockCodes / 2);
    return unpacker.add(mxfp4_of(pairs, exponents), bits);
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
