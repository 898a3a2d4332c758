// GPTQ and AWQ: codes in words, with a scale and a zero point for each group, all stored with the outputs last.
#include <algorithm>

#include "base/strings.h"
#include "formats/packed/unpacker.h"

namespace infer::packed {
namespace {

constexpr size_t kAwqBits = 4;

/// Of a word of AWQ's, the nibble that holds an output.
size_t awq_nibble(size_t output) { return output % 8 / 2 + output % 2 * 4; }

/// Modules may differ from the settings, which matter only if the last group is shorter.
size_t group_of(const Unpacker& unpacker, const Config& settings, size_t columns, const Tensor& scales) {
  const uint32_t sizes[] = {static_cast<uint32_t>(std::clamp(settings.number("group_size").value_or(0), 0.0, 1e9)),
                            static_cast<uint32_t>(columns % scales.rows() == 0 ? columns / scales.rows() : 0)};
  const size_t size = group_size(columns, scales.rows(), sizes);
  if (size == 0) throw unpacker.damaged(str("tensor {} does not fit the group size", quote(scales.name)));
  return size;
}

/// Version 1 subtracts one from each zero point. Where they fill words evenly, it does so on whole words.
uint8_t gptq_zero(const Tensor& zeros, size_t group, size_t output, size_t bits, bool is_less_one) {
  const uint32_t mask = (1U << bits) - 1;
  if (32 % bits != 0)
    return (field_at(zeros.view.get() + group * zeros.row_bytes(), output, bits) + (is_less_one ? 1 : 0)) & mask;
  const auto word = element_at<uint32_t>(zeros, group * zeros.columns() + output * bits / 32);
  return (word + (is_less_one ? UINT32_MAX / mask : 0)) >> output * bits % 32 & mask;
}

/// AutoGPTQ gave every module a bias. Those of zeros go, where families do not expect any.
void drop_idle_bias(Unpacker& unpacker) {
  const auto is_it = [&](const char* ending) { return unpacker.module().ends_with(ending); };
  if (!unpacker.has("bias", Unpacker::floats) ||
      std::ranges::none_of(std::array{"o_proj", "gate_proj", "up_proj", "down_proj", "w1", "w2", "w3"}, is_it))
    return;
  if (std::ranges::all_of(unpacker.peek("bias").decode_all(), [](float bias) { return bias == 0; }))
    unpacker.drop("bias");
}

}  // namespace

void unpack_gptq(Unpacker& unpacker, const Config& settings, bool stores_zeros_less_one) {
  unpacker.for_each_module("qweight", [&] {
    const Tensor words = unpacker.take_matrix("qweight", Unpacker::words);
    const Tensor zeros = unpacker.take_matrix("qzeros", Unpacker::words);
    drop_idle_bias(unpacker);
    const size_t rows = words.columns();
    const Tensor scales = unpacker.take("scales", Unpacker::floats, Shape{zeros.rows(), rows});
    const size_t bits = zeros.columns() * 32 / rows;
    if (zeros.columns() * 32 % rows != 0 || bits > 8 || words.rows() * 32 % bits != 0)
      throw unpacker.damaged(str("the shapes of {} and {} are not GPTQ's", quote(words.name), quote(zeros.name)));
    const size_t columns = words.rows() * 32 / bits;
    CodeMatrix matrix = {
        .shape = {rows, columns},
        .bits = bits,
        .read_codes = streams_down_columns(words, bits, columns),
        .terms = [=](size_t row, size_t group) {
          return Terms{float_at(scales, group * rows + row), gptq_zero(zeros, group, row, bits, stores_zeros_less_one)};
        }};
    if (unpacker.has("g_idx")) return add_by_groups(unpacker, std::move(matrix), "g_idx", scales.rows());
    if (settings.flag("desc_act") == true && settings.flag("static_groups") != true && scales.rows() > 1)
      throw unpacker.damaged(str("it has desc_act, but {} has no g_idx", quote(unpacker.module())));
    matrix.group = group_of(unpacker, settings, columns, scales);
    unpacker.add(std::move(matrix));
  });
}

void unpack_awq(Unpacker& unpacker, const Config& settings) {
  for (const char* key : {"version", "format"}) {
    if (lower_case(settings.text(key).value_or("gemm")) != "gemm") throw settings.unsupported(key, "gemm");
  }
  if (settings.optional_count("bits").value_or(kAwqBits) != kAwqBits) throw settings.unsupported("bits", "4");
  unpacker.for_each_module("qweight", [&] {
    const Tensor words = unpacker.take_matrix("qweight", Unpacker::words);
    const Tensor zeros = unpacker.take_matrix("qzeros", Unpacker::words);
    const size_t rows = 8 * words.columns();
    const size_t columns = words.rows();
    unpacker.require_shape(zeros, {zeros.rows(), words.columns()});
    const Tensor scales = unpacker.take("scales", Unpacker::floats, Shape{zeros.rows(), rows});
    const auto code_at = [rows](const Tensor& packed, size_t line, size_t row) -> uint8_t {
      return element_at<uint32_t>(packed, (line * rows + row) / 8) >> kAwqBits * awq_nibble(row) & 15;
    };
    const auto read_codes = [=](size_t first, size_t count, uint8_t* codes) {
      constexpr size_t kTile = 64;  // columns, whose words stay in the cache for all the rows
      for (size_t start = 0; start < columns; start += kTile) {
        for (size_t row = 0; row < count; ++row) {
          for (size_t column = start; column < std::min(columns, start + kTile); ++column)
            codes[row * columns + column] = code_at(words, column, first + row);
        }
      }
    };
    unpacker.add({.shape = {rows, columns},
                  .bits = kAwqBits,
                  .group = group_of(unpacker, settings, columns, scales),
                  .read_codes = read_codes,
                  .terms = [=](size_t row, size_t group) {
                    return Terms{float_at(scales, group * rows + row), code_at(zeros, group, row)};
                  }});
  });
}

}  // namespace infer::packed
