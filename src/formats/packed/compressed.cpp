// compressed-tensors and FP8: integers or small floats, with a scale for each tile of a matrix.
#include <algorithm>

#include "base/memory.h"
#include "formats/packed/tiles.h"

namespace infer::packed {
namespace {

void add_packed_integers(Unpacker& unpacker, const Schemes& schemes) {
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

void add_packed_floats(Unpacker& unpacker) {
  const float whole = unpacker.has("weight_global_scale") ? -take_scalar(unpacker, "weight_global_scale") : 1;
  unpacker.drop("weight_shape");
  add_e2m1(unpacker, unpacker.take_matrix("weight_packed", Unpacker::bytes), whole);
}

void unpack_modules(Unpacker& unpacker, const Schemes& schemes) {
  unpacker.for_each_module("weight_packed", [&] {
    unpacker.has("weight_packed", Unpacker::bytes) ? add_packed_floats(unpacker)
                                                   : add_packed_integers(unpacker, schemes);
  });
  for (const char* scales : {"weight_scale", "weight_scale_inv"}) {
    unpacker.for_each_module(scales,
                             [&] { add_bytes(unpacker, unpacker.take_matrix("weight", Unpacker::bytes), schemes); });
  }
  drop_activation_scales(unpacker);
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
    if (bits > 8 || (weights->text("type") == "float" && bits != 4 && bits != 8))
      throw weights->unsupported("num_bits", "up to 8 for integers, and 4 or 8 for floats");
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
