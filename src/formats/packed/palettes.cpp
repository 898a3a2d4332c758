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

std::byte* append_stream(std::span<const uint8_t> codes, size_t bits, std::byte* out) {
  for (size_t first = 0; first < codes.size(); first += 8) {
    uint64_t eight = 0;
    for (size_t i = 0; i < 8; ++i) eight |= uint64_t{codes[first + i]} << i * bits;
    out = std::copy_n(reinterpret_cast<const std::byte*>(&eight), bits, out);
  }
  return out;
}

}  // namespace

Tensor palette_matrix(const Shape& shape, const Tensor& indices, size_t bits, PaletteEntry entry) {
  const size_t columns = shape[1];
  const size_t entries = size_t{1} << bits;
  const bool fits = columns % blocks::Palette<4>::kWeights == 0 && has_only_halves(entry, shape[0], entries);
  const size_t held_bits = bits <= 4 ? 4 : bits <= 6 ? 6 : 8;
  const Tensor rows = {"", {shape[0], columns * bits / 8}, indices.encoding, indices.view};
  const auto read = [=, entry = std::move(entry), read_codes = streams_along_rows(rows, bits, columns)](
                        size_t first, size_t count, std::byte* out) {
    std::vector<uint8_t> codes(columns);
    for (size_t row = first; row < first + count; ++row) {
      read_codes(row, 1, codes.data());
      if (fits) {
        for (size_t i = 0; i < size_t{1} << held_bits; ++i)
          out = append(Half::from(i < entries ? entry(row, i) : 0), out);
        out = append_stream(codes, held_bits, out);
      } else {
        for (const uint8_t code : codes) out = append(entry(row, code), out);
      }
    }
  };
  const Encoding packed = held_bits == 4 ? Encoding::p4 : held_bits == 6 ? Encoding::p6 : Encoding::p8;
  return {indices.name, shape, fits ? packed : Encoding::f32, nullptr, read};
}

}  // namespace infer::packed
