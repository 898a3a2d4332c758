#include "formats/packed/small_floats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "formats/transforms.h"
#include "kernels/blocks/group_blocks.h"

namespace infer::packed {
namespace {

/// block_at(row, column, count) makes a block that starts with `count` weights, which lie within one `group`.
template <class Block>
Tensor of_blocks(const Shape& shape, Encoding encoding, size_t group, const auto& block_at) {
  const size_t columns = shape.back();
  const size_t run = std::gcd(std::gcd(columns, group), Block::kWeights);
  const auto read = [=](size_t first, size_t count, std::byte* out) {
    for (size_t row = first; row < first + count; ++row) {
      for (size_t column = 0; column < columns; column += run) {
        if (run == Block::kWeights) {
          const Block block = block_at(row, column, Block::kWeights);
          out = std::copy_n(reinterpret_cast<const std::byte*>(&block), sizeof block, out);
        } else {
          const Block block = block_at(row, column, run);
          std::array<float, Block::kWeights> weights{};
          decode(encoding, reinterpret_cast<const std::byte*>(&block), weights);
          out = std::copy_n(reinterpret_cast<const std::byte*>(weights.data()), run * sizeof(float), out);
        }
      }
    }
  };
  return {"", shape, run == Block::kWeights ? encoding : Encoding::f32, nullptr, read};
}

const uint8_t* bytes_of(const Tensor& tensor) { return reinterpret_cast<const uint8_t*>(tensor.view.get()); }

}  // namespace

Tensor fp8_matrix(const Shape& shape, const Tensor& codes, size_t group, ScaleAt scale_at) {
  const auto block_at = [codes, scale_at = std::move(scale_at), columns = shape.back()](size_t row, size_t column,
                                                                                        size_t count) {
    blocks::FP8 block{scale_at(row, column)};
    std::memcpy(block.codes, bytes_of(codes) + row * columns + column, count);
    return block;
  };
  return of_blocks<blocks::FP8>(shape, Encoding::fp8, group, block_at);
}

Tensor levels_matrix(const Shape& shape, Encoding encoding, const Tensor& codes, bool is_high_nibble_first,
                     size_t group, ScaleAt scale_at) {
  const auto block_at = [=, scale_at = std::move(scale_at), columns = shape.back()](size_t row, size_t column,
                                                                                    size_t count) {
    blocks::NF4 block{scale_at(row, column)};  // FP4 has the same layout
    std::memcpy(block.nibbles, bytes_of(codes) + (row * columns + column) / 2, count / 2);
    for (uint8_t& pair : block.nibbles) pair = is_high_nibble_first ? pair >> 4 | pair << 4 : pair;
    return block;
  };
  return of_blocks<blocks::NF4>(shape, encoding, group, block_at);
}

Tensor nvfp4_matrix(const Shape& shape, const Tensor& codes, const Tensor& scales, float whole) {
  constexpr size_t kGroup = 16;
  const size_t columns = shape.back();
  const auto narrow_at = [=, spans = columns / scales.columns() / kGroup](size_t row, size_t column, size_t count) {
    blocks::NVFP4 block{};
    for (size_t group = 0; group < count / kGroup; ++group) {
      const size_t number = (row * columns + column) / kGroup + group;
      const uint8_t scale = bytes_of(scales)[number / spans];
      const uint8_t* pairs = bytes_of(codes) + number * kGroup / 2;
      const uint8_t signs = (scale & 0x80) != 0 ? 0x88 : 0;  // a block's scales have none
      block.groups[group] = scale & 0x7f;
      for (size_t i = 0; i < kGroup / 4; ++i) {
        const uint8_t front = pairs[i] ^ signs;
        const uint8_t back = pairs[i + kGroup / 4] ^ signs;
        block.nibbles[group][2 * i] = (front & 15) | back << 4;
        block.nibbles[group][2 * i + 1] = front >> 4 | (back & 0xf0);
      }
    }
    return block;
  };
  if (whole == 1) return of_blocks<blocks::NVFP4>(shape, Encoding::nvfp4, columns, narrow_at);
  return of_blocks<blocks::NVFP4Wide>(shape, Encoding::nvfp4_wide, columns,
                                      [=](size_t row, size_t column, size_t count) {
                                        return blocks::NVFP4Wide{narrow_at(row, column, count), whole};
                                      });
}

Tensor mxfp4_matrix(const Tensor& codes, const Tensor& exponents) {
  Tensor pairs{codes.name, exponents.shape, exponents.encoding, codes.view};
  pairs.shape.push_back(blocks::MXFP4::kWeights / 2);
  return mxfp4_of(pairs, exponents);
}

float e8m0(uint8_t exponent) { return std::ldexp(1.0F, exponent - 127); }

bool is_e4m3(const Tensor& tensor) { return info(tensor.encoding).name == "F8_E4M3"; }

}  // namespace infer::packed
