// compressed-tensors and FP8: integers or E4M3 floats, with a scale for each tile of a matrix.
#include <algorithm>

#include "base/memory.h"
#include "formats/packed/unpacker.h"
#include "kernels/blocks/half.h"

namespace infer::packed {
namespace {

/// What any module may have. Its shapes tell which it does.
struct Schemes {
  std::vector<uint32_t> bits;
  std::vector<uint32_t> heights = {1};
  std::vector<uint32_t> widths;

  void add_block(const Config& settings, std::string_view key) {
    const std::vector<uint32_t> sides = settings.counts(key);
    if (sides.empty()) return;
    if (sides.size() != 2) throw settings.unsupported(key, "two sizes");
    heights.push_back(sides[0]);
    widths.push_back(sides[1]);
  }
};

struct Tiles {
  Tensor scales;
  size_t across, height, width;

  size_t number(size_t row, size_t group) const { return row / height * across + group; }
  float scale(size_t row, size_t group) const { return float_at(scales, number(row, group)); }
};

Tiles take_tiles(Unpacker& unpacker, const Shape& shape, const Schemes& schemes) {
  const Tensor scales =
      unpacker.take(unpacker.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale", Unpacker::floats);
  const size_t across = scales.shape.size() < 2 ? 1 : scales.columns();
  Tiles tiles = {scales, across, group_size(shape[0], scales.weights() / across, schemes.heights),
                 group_size(shape[1], across, schemes.widths)};
  if (tiles.height == 0 || tiles.width == 0)
    throw unpacker.damaged(str("tensor {} fits none of the group sizes in config.json", quote(scales.name)));
  return tiles;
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

void add_packed(Unpacker& unpacker, const Schemes& schemes) {
  const Tensor words = unpacker.take_matrix("weight_packed", Unpacker::words);
  const Tensor sizes = unpacker.take("weight_shape", Unpacker::longs, Shape{2});
  const auto columns = element_at<uint64_t>(sizes, 1);
  const auto bits = std::ranges::find_if(schemes.bits, [&](size_t each) {
    return columns <= 32 * words.columns() && divide_up(columns * each, 32) == words.columns();
  });
  if (bits == schemes.bits.end() || element_at<uint64_t>(sizes, 0) != words.rows())
    throw unpacker.damaged(
        str("tensor {} is no bitstream of its weight_shape at the num_bits in config.json", quote(words.name)));
  add_integers(
      unpacker,
      {.shape = {words.rows(), columns}, .bits = *bits, .read_codes = streams_along_rows(words, *bits, columns)},
      schemes);
}

void add_signed_bytes(Unpacker& unpacker, const Tensor& bytes, const Schemes& schemes) {
  const auto read_codes = [bytes](size_t first, size_t count, uint8_t* codes) {
    for (size_t i = 0; i < count * bytes.shape[1]; ++i)
      codes[i] = element_at<uint8_t>(bytes, first * bytes.shape[1] + i) ^ 0x80;
  };
  add_integers(unpacker, {.shape = bytes.shape, .bits = 8, .read_codes = read_codes}, schemes);
}

void add_floats(Unpacker& unpacker, const Tensor& codes, const Schemes& schemes) {
  const Tiles tiles = take_tiles(unpacker, codes.shape, schemes);
  const size_t columns = codes.columns();
  const bool has_blocks = columns % kBlockCodes == 0 && tiles.width % kBlockCodes == 0;
  const auto read = [=](size_t first, size_t count, std::byte* out) {
    const auto put = [&](const auto& item) {
      out = std::copy_n(reinterpret_cast<const std::byte*>(&item), sizeof item, out);
    };
    for (size_t row = first; row < first + count; ++row) {
      for (size_t column = 0; column < columns; column += has_blocks ? kBlockCodes : 1) {
        const float scale = tiles.scale(row, column / tiles.width);
        if (has_blocks) {
          put(scale);
          out = std::copy_n(codes.view.get() + row * columns + column, kBlockCodes, out);
        } else {
          put(e4m3(element_at<uint8_t>(codes, row * columns + column)) * scale);
        }
      }
    }
  };
  unpacker.add(Tensor{"", codes.shape, has_blocks ? Encoding::fp8 : Encoding::f32, nullptr, read}, 8);
}

void unpack_modules(Unpacker& unpacker, const Schemes& schemes) {
  unpacker.for_each_module("weight_packed", [&] { add_packed(unpacker, schemes); });
  for (const char* scales : {"weight_scale", "weight_scale_inv"}) {
    unpacker.for_each_module(scales, [&] {
      const Tensor bytes = unpacker.take_matrix("weight", Unpacker::bytes);
      if (info(bytes.encoding).name == "F8_E4M3") return add_floats(unpacker, bytes, schemes);
      add_signed_bytes(unpacker, bytes, schemes);
    });
  }
  // These are for engines that round activations or the cache.
  for (const char* name : {"activation_scale", "input_scale", "input_zero_point", "output_scale", "output_zero_point",
                           "q_scale", "k_scale", "v_scale", "kv_scale"})
    unpacker.for_each_module(name, [&] { unpacker.drop(name); });
}

}  // namespace

void unpack_compressed_tensors(Unpacker& unpacker, const Config& settings) {
  if (const auto transforms = settings.section("transform_config"); transforms && !transforms->keys().empty())
    throw settings.unsupported("transform_config");
  if (const auto sparsity = settings.section("sparsity_config");
      sparsity && sparsity->text("format").value_or("dense") != "dense")
    throw sparsity->unsupported("format", "dense");
  Schemes schemes;
  const std::optional<Config> groups = settings.section("config_groups");
  for (const std::string& name : groups ? groups->keys() : std::vector<std::string>()) {
    const std::optional<Config> weights =
        groups->is_section(name) ? groups->section(name)->section("weights") : std::nullopt;
    if (!weights) continue;
    const uint32_t bits = weights->count("num_bits");
    if (bits > 8 || (weights->text("type") == "float" && bits != 8))
      throw weights->unsupported("num_bits", "up to 8 for integers, and 8 for floats");
    schemes.bits.push_back(bits);
    if (weights->number("group_size").value_or(0) > 0) schemes.widths.push_back(weights->count("group_size"));
    schemes.add_block(*weights, "block_structure");
  }
  unpack_modules(unpacker, schemes);
}

void unpack_fp8(Unpacker& unpacker, const Config& settings) {
  Schemes schemes;
  schemes.add_block(settings, "weight_block_size");
  unpack_modules(unpacker, schemes);
}

}  // namespace infer::packed
