// bitsandbytes: NF4 or FP4 in blocks that run on from row to row, or int8 with a scale for each row.
#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/memory.h"
#include "formats/packed/small_floats.h"
#include "formats/packed/unpacker.h"
#include "kernels/blocks/group_blocks.h"

namespace infer::packed {
namespace {

/// A module's settings are JSON text in a tensor.
Config take_state(Unpacker& unpacker, const std::string& name) {
  const Tensor text = unpacker.take(name, Unpacker::bytes);
  const std::string place = str("tensor {} of {}", quote(text.name), unpacker.place());
  return {place, std::make_shared<const Json>(
                     parse_json({reinterpret_cast<const char*>(text.view.get()), text.bytes()}, place))};
}

/// With double quantization, the scales of the blocks are bytes that have a table, scales and an offset of their own.
std::function<float(size_t block)> take_scales(Unpacker& unpacker, const Config& state, size_t blocks) {
  if (!unpacker.has("weight.nested_absmax")) {
    return [scales = unpacker.take("weight.absmax", Unpacker::floats, Shape{blocks})](size_t block) {
      return float_at(scales, block);
    };
  }
  const size_t size = state.count("nested_blocksize");
  return
      [size, offset = static_cast<float>(state.required_number("nested_offset")),
       codes = unpacker.take("weight.absmax", Unpacker::bytes, Shape{blocks}),
       table = unpacker.take("weight.nested_quant_map", Unpacker::floats, Shape{256}),
       scales = unpacker.take("weight.nested_absmax", Unpacker::floats, Shape{divide_up(blocks, size)})](size_t block) {
        return float_at(table, element_at<uint8_t>(codes, block)) * float_at(scales, block / size) + offset;
      };
}

void add_four_bits(Unpacker& unpacker, const std::string& state_name, Encoding encoding,
                   std::span<const float> levels) {
  const Config state = take_state(unpacker, state_name);
  const std::vector<uint32_t> sizes = state.counts("shape");
  const size_t size = state.count("blocksize");
  if (sizes.size() != 2 || sizes[1] % 2 != 0) throw state.unsupported("shape", "a matrix of an even width");
  if (size % 2 != 0) throw state.unsupported("blocksize", "an even number");
  const Shape shape = {sizes[0], sizes[1]};
  // For training on several GPUs, the bytes may be declared as floats.
  const Tensor codes =
      unpacker.take("weight", unpacker.has("weight", Unpacker::floats) ? Unpacker::floats : Unpacker::bytes);
  if (codes.bytes() != shape[0] * shape[1] / 2)
    throw unpacker.damaged(str("tensor {} does not hold {} codes of 4 bits", quote(codes.name), join(shape, " x ")));
  const Tensor table = unpacker.take("weight.quant_map", Unpacker::floats, Shape{levels.size()});
  if (!std::ranges::equal(table.decode_all(), levels, [](float a, float b) { return std::abs(a - b) < 1e-4F; }))
    throw unpacker.damaged(str("tensor {} does not hold the levels of {}", quote(table.name), info(encoding).name));
  const auto scale_at = [size, columns = shape[1],
                         scale_of = take_scales(unpacker, state, divide_up(shape[0] * shape[1], size))](
                            size_t row, size_t column) { return scale_of((row * columns + column) / size); };
  unpacker.add(levels_matrix(shape, encoding, codes, true, size, scale_at), 4);
}

void add_eight_bits(Unpacker& unpacker) {
  if (unpacker.has("weight_format") && element_at<uint8_t>(unpacker.take("weight_format", Unpacker::bytes), 0) != 0) {
    throw Error("{} has int8 weights in the tiles of one kind of GPU; save it again with a recent bitsandbytes",
                unpacker.place());
  }
  const Tensor bytes = unpacker.take_matrix("weight", Unpacker::bytes);
  const Tensor peaks = unpacker.take("SCB", Unpacker::floats, Shape{bytes.rows()});
  unpacker.add({.shape = bytes.shape,
                .bits = 8,
                .group = bytes.columns(),
                .read_codes = signed_bytes(bytes),
                .terms = [peaks](size_t row, size_t /*group*/) {
                  return Terms{float_at(peaks, row) * (1.0F / 127), 128};
                }});
}

}  // namespace

void unpack_bitsandbytes(Unpacker& unpacker) {
  const auto add_all = [&](std::string_view type, Encoding encoding, std::span<const float> levels) {
    const std::string state = str("weight.quant_state.bitsandbytes__{}", type);
    unpacker.for_each_module(state, [&] { add_four_bits(unpacker, state, encoding, levels); });
  };
  add_all("nf4", Encoding::nf4, blocks::kNf4Levels);
  add_all("fp4", Encoding::fp4, blocks::kFp4Levels);
  unpacker.for_each_module("SCB", [&] { add_eight_bits(unpacker); });
}

}  // namespace infer::packed
