#include "formats/packed/palettes.h"

#include <algorithm>

#include "formats/packed/code_matrix.h"
#include "kernels/blocks/group_blocks.h"

namespace infer::packed {
namespace {

bool has_only_halves(const PaletteEntry& entry, size_t rows, size_t entries) {
  for (size_t i = 0; i < rows * entries; ++i) {
    const float number = entry(i / entries, i % entries);
    if (static_cast<float>(Half::from(number)) != number) return false;
  }
  return true;
}

/// Gives the end of what it wrote.
std::byte* append(const auto& value, std::byte* out) {
  return std::copy_n(reinterpret_cast<const std::byte*>(&value), sizeof value, out);
}

}  // namespace

Tensor palette_matrix(const Shape& shape, const Tensor& indices, size_t bits, PaletteEntry entry) {
  const size_t columns = shape[1];
  const size_t entries = size_t{1} << bits;
  const bool fits_blocks = bits <= 4 && columns % blocks::P4::kWeights == 0;
  const Encoding encoding = !has_only_halves(entry, shape[0], entries) ? Encoding::f32
                            : fits_blocks                              ? Encoding::p4
                                                                       : Encoding::f16;
  const Tensor rows = {"", {shape[0], columns * bits / 8}, indices.encoding, indices.view};
  const auto read = [=, entry = std::move(entry), read_codes = streams_along_rows(rows, bits, columns)](
                        size_t first, size_t count, std::byte* out) {
    std::vector<uint8_t> codes(columns);
    std::vector<float> table(std::max<size_t>(entries, 16));
    std::vector<Half> halves(table.size());
    for (size_t row = first; row < first + count; ++row) {
      read_codes(row, 1, codes.data());
      for (size_t i = 0; i < entries; ++i) halves[i] = Half::from(table[i] = entry(row, i));
      if (encoding == Encoding::p4) {
        for (const Half half : halves) out = append(half, out);
        for (size_t i = 0; i < columns; i += 2) *out++ = static_cast<std::byte>(codes[i] | codes[i + 1] << 4);
      } else {
        for (const uint8_t code : codes)
          out = encoding == Encoding::f16 ? append(halves[code], out) : append(table[code], out);
      }
    }
  };
  return {indices.name, shape, encoding, nullptr, read};
}

}  // namespace infer::packed
