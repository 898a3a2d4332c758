// NVIDIA's Model Optimizer. A folder may mix its algorithms, so each module's tensors tell which it has.
#include "formats/packed/small_floats.h"
#include "formats/packed/tiles.h"
#include "formats/safetensors.h"

namespace infer::packed {
namespace {

/// A byte has signed codes of two neighbouring rows, the first in its low bits.
CodeMatrix of_row_pairs(const Tensor& pairs) {
  const auto read_codes = [pairs](size_t first, size_t count, uint8_t* codes) {
    const size_t columns = pairs.columns();
    for (size_t row = first; row < first + count; ++row) {
      for (size_t column = 0; column < columns; ++column)
        *codes++ = (element_at<uint8_t>(pairs, row / 2 * columns + column) >> row % 2 * 4 & 15) ^ 8;
    }
  };
  return {.shape = {2 * pairs.rows(), pairs.columns()}, .bits = 4, .read_codes = read_codes};
}

void add_module(Unpacker& unpacker) {
  constexpr uint32_t kFp8Tile = 128;
  Tensor stored = unpacker.take_matrix("weight", Unpacker::bytes);
  const Tensor scales = unpacker.peek("weight_scale");
  // Early exports declare FP8 as int8, which never has one scale for a whole matrix.
  if (scales.weights() == 1) stored.encoding = stored_encoding("F8_E4M3", unpacker.place(), stored.name);
  if (!is_e4m3(stored) && unpacker.has("weight_scale", Unpacker::bytes))
    return add_e2m1(unpacker, stored, is_e4m3(scales) ? take_scalar(unpacker, "weight_scale_2") : 1);
  if (is_e4m3(stored) || scales.weights() == 0 || scales.rows() != 2 * stored.rows())
    return add_bytes(unpacker, stored, {.heights = {1, kFp8Tile}, .widths = {kFp8Tile, kBlockCodes}});
  unpacker.drop("weight_scale_2");  // for engines that multiply in FP8
  const size_t group = stored.columns() % scales.columns() == 0 ? stored.columns() / scales.columns() : 0;
  add_integers(unpacker, of_row_pairs(stored), {.widths = {static_cast<uint32_t>(group)}});
}

}  // namespace

void unpack_modelopt(Unpacker& unpacker) {
  unpacker.for_each_module("weight_scale", [&] { add_module(unpacker); });
  unpacker.for_each_module("pre_quant_scale", [&] { unpacker.scale_columns("pre_quant_scale"); });
  drop_activation_scales(unpacker);
}

}  // namespace infer::packed
