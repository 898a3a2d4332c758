#include "formats/packed/tiles.h"

#include <cmath>

#include "base/memory.h"
#include "formats/packed/small_floats.h"

namespace infer::packed {
namespace {

struct Tiles {
  Tensor scales;  ///< floats or E8M0
  size_t across, height, width;
  bool are_exponents;

  size_t number(size_t row, size_t group) const { return row / height * across + group; }
  float scale(size_t row, size_t group) const {
    return are_exponents ? e8m0(element_at<uint8_t>(scales, number(row, group))) : float_at(scales, number(row, group));
  }
};

Tiles take_tiles(Unpacker& unpacker, const Shape& shape, const Schemes& schemes) {
  const char* name = unpacker.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale";
  const bool are_exponents = unpacker.has(name, Unpacker::bytes) && !is_e4m3(unpacker.peek(name));
  const Tensor scales = unpacker.take(name, are_exponents ? Unpacker::bytes : Unpacker::floats);
  const size_t down = scales.shape.empty() ? 1 : scales.shape[0];
  const size_t across = scales.weights() / down;
  Tiles tiles = {scales, across, group_size(shape[0], down, schemes.heights),
                 group_size(shape[1], across, schemes.widths), are_exponents};
  if (tiles.height == 0 || tiles.width == 0)
    throw unpacker.damaged(str("tensor {} fits none of the group sizes in config.json", quote(scales.name)));
  return tiles;
}

}  // namespace

void Schemes::add_block(const Config& settings, std::string_view key) {
  const std::vector<uint32_t> sides = settings.counts(key);
  if (sides.empty()) return;
  if (sides.size() != 2) throw settings.unsupported(key, "two sizes");
  heights.push_back(sides[0]);
  widths.push_back(sides[1]);
}

void add_integers(Unpacker& unpacker, CodeMatrix matrix, const Schemes& schemes) {
  const Tiles tiles = take_tiles(unpacker, matrix.shape, schemes);
  const auto middle = static_cast<uint8_t>(1U << (matrix.bits - 1));
  std::function<uint8_t(size_t, size_t)> zero = [middle](size_t /*row*/, size_t /*group*/) { return middle; };
  if (unpacker.has("weight_zero_point", Unpacker::words)) {
    const size_t lines = tiles.scales.weights() / tiles.across;
    const Tensor zeros =
        unpacker.take("weight_zero_point", Unpacker::words, Shape{divide_up(lines * matrix.bits, 32), tiles.across});
    zero = [=, bits = matrix.bits](size_t row, size_t group) {
      const size_t bit = row / tiles.height * bits;
      const uint32_t both[] = {element_at<uint32_t>(zeros, bit / 32 * tiles.across + group),
                               element_at<uint32_t>(zeros, (bit + bits - 1) / 32 * tiles.across + group)};
      return static_cast<uint8_t>((both[0] | uint64_t{both[1]} << 32) >> bit % 32 & ((1U << bits) - 1));
    };
  } else if (unpacker.has("weight_zero_point")) {
    zero = [=, zeros = unpacker.take("weight_zero_point", Unpacker::bytes, tiles.scales.shape)](size_t row,
                                                                                                size_t group) {
      return static_cast<uint8_t>(element_at<uint8_t>(zeros, tiles.number(row, group)) + middle);
    };
  }
  matrix.group = tiles.width;
  matrix.terms = [=](size_t row, size_t group) { return Terms{tiles.scale(row, group), zero(row, group)}; };
  if (unpacker.has("weight_g_idx")) return add_by_groups(unpacker, std::move(matrix), "weight_g_idx", tiles.across);
  unpacker.add(std::move(matrix));
}

void add_bytes(Unpacker& unpacker, const Tensor& bytes, const Schemes& schemes) {
  if (is_e4m3(bytes)) {
    const Tiles tiles = take_tiles(unpacker, bytes.shape, schemes);
    const auto scale_at = [tiles](size_t row, size_t column) { return tiles.scale(row, column / tiles.width); };
    return unpacker.add(fp8_matrix(bytes.shape, bytes, tiles.width, scale_at), 8);
  }
  add_integers(unpacker, {.shape = bytes.shape, .bits = 8, .read_codes = signed_bytes(bytes)}, schemes);
}

void add_e2m1(Unpacker& unpacker, const Tensor& pairs, float whole) {
  const Shape shape = {pairs.rows(), 2 * pairs.columns()};
  const Tensor scales = unpacker.take_matrix("weight_scale", Unpacker::bytes);
  const size_t group = shape[1] / scales.columns();
  if (scales.rows() != shape[0] || shape[1] % scales.columns() != 0 ||
      (is_e4m3(scales) ? group % 16 != 0 : group != kBlockCodes || whole != 1)) {
    throw unpacker.damaged(str("tensors {} and {} are neither NVFP4 nor MXFP4", quote(pairs.name), quote(scales.name)));
  }
  unpacker.add(is_e4m3(scales) ? nvfp4_matrix(shape, pairs, scales, whole) : mxfp4_matrix(pairs, scales), 4);
}

float take_scalar(Unpacker& unpacker, std::string_view name) {
  const Tensor tensor = unpacker.take(name, Unpacker::floats);
  const float scalar = float_at(tensor, 0);
  if (tensor.weights() != 1 || !std::isfinite(scalar) || scalar <= 0)
    throw unpacker.damaged(str("tensor {} should be one number above zero", quote(tensor.name)));
  return scalar;
}

void drop_activation_scales(Unpacker& unpacker) {
  for (const char* name :
       {"activation_scale", "input_scale", "input_global_scale", "input_zero_point", "output_scale",
        "output_zero_point", "q_scale", "k_scale", "v_scale", "kv_scale", "k_proj.k_bias", "v_proj.v_bias"})
    unpacker.for_each_module(name, [&] { unpacker.drop(name); });
}

}  // namespace infer::packed
