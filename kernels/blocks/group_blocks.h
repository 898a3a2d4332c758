// The blocks that other packed formats are moved into, without loss. No file holds them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/blocks/blocks.h"

namespace infer::blocks {

/// Terms are stored in this unit, so that a half holds any BF16 from 2^-24 to 256, and any F16 up to there.
constexpr float kTermUnit = 0x1p-7F;
/// An offset from here on stands for a zero point, in steps of kZeroStep.
constexpr float kZeroMark = 256;
constexpr float kZeroStep = 0.25F;

/// w = scale q + offset, or scale (q - zero point). Term is Half or float.
template <size_t Bits, class Term = Half>
struct Group {
  static constexpr size_t kWeights = 32;
  /// The codes lie in a plane of their low bits, and one of the rest. A plane has as many words as bits.
  static constexpr size_t kLowBits = Bits == 8 ? 8 : Bits < 4 ? 2 : 4;

  /// Codes 4 step to 4 step + 3 lie in the bytes of one word of a plane.
  INFER_INLINE static constexpr size_t word_of(size_t step, size_t plane_bits) {
    return plane_bits >= 4 ? step % plane_bits : step * plane_bits / 8;
  }
  INFER_INLINE static constexpr size_t shift_of(size_t step, size_t plane_bits) {
    return plane_bits >= 4 ? step / plane_bits * plane_bits : step * plane_bits % 8;
  }

  /// Those four codes, as bytes. Word is uint32_t or a vector of them.
  template <class Word>
  INFER_INLINE static Word codes_at(const Word* words, size_t step) {
    constexpr size_t kRest = Bits - kLowBits;
    Word codes = words[word_of(step, kLowBits)] >> shift_of(step, kLowBits) & ((1U << kLowBits) - 1) * 0x01010101U;
    if constexpr (kRest > 0) {
      codes |= (words[kLowBits + word_of(step, kRest)] >> shift_of(step, kRest) & ((1U << kRest) - 1) * 0x01010101U)
               << kLowBits;
    }
    return codes;
  }

  Term scale, offset;
  uint32_t words[Bits];
};

/// w = scale E4M3
struct FP8 {
  static constexpr size_t kWeights = 32;
  float scale;
  uint8_t codes[32];
};

/// w = scale levels[q]. A byte holds two neighbours, the first in its low bits.
template <const float (&Levels)[16]>
struct FloatLevels {
  static constexpr size_t kWeights = 32;
  float scale;
  uint8_t nibbles[16];
};

/// QLoRA's NormalFloat4: quantiles of the normal distribution.
constexpr float kNf4Levels[16] = {-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                                  -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
                                  0.44070983F,   0.562617F,   0.72295684F,  1.0F};
/// The 4-bit floats of bitsandbytes, which are not E2M1.
constexpr float kFp4Levels[16] = {0.0F, 0.0625F / 12,  8.0F / 12,  1.0F,  4.0F / 12,  0.5F,  2.0F / 12,  0.25F,
                                  0.0F, -0.0625F / 12, -8.0F / 12, -1.0F, -4.0F / 12, -0.5F, -2.0F / 12, -0.25F};

using NF4 = FloatLevels<kNf4Levels>;
using FP4 = FloatLevels<kFp4Levels>;

/// w = table[q], where a row starts with its table. The codes are a bitstream, the lowest bits first.
template <size_t Bits>
struct Palette {
  static constexpr size_t kWeights = 32;
  using Table = Half[1 << Bits];

  INFER_INLINE static size_t code_at(const std::byte* stream, size_t i) {
    const size_t shift = i * Bits % 8;
    auto window = static_cast<size_t>(stream[i * Bits / 8]);
    if (shift + Bits > 8) window |= static_cast<size_t>(stream[i * Bits / 8 + 1]) << 8;
    return window >> shift & ((1U << Bits) - 1);
  }

  uint8_t codes[4 * Bits];
};

/// NVFP4 with the scale of its whole matrix, by which each group's is multiplied. Some tools store a divisor, whose
/// reciprocal would round the weights differently: a negative `scale` is minus that divisor.
struct NVFP4Wide {
  static constexpr size_t kWeights = NVFP4::kWeights;
  NVFP4 narrow;
  float scale;
};

}  // namespace infer::blocks
