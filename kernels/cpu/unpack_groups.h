// `unpack` for the encodings of group_blocks.h.
#pragma once

#include <type_traits>

#include "kernels/blocks/group_blocks.h"
#include "kernels/cpu/float_product.h"
#include "kernels/cpu/unpack.h"

namespace infer::cpu {
namespace {

/// All the words of a block.
template <size_t Count>
INFER_INLINE RowWords<Count> block_words(Rows rows) {
  RowWords<Count> all;
  INFER_UNROLL for (size_t word = 0; word < Count; ++word) {
    if constexpr (Count < 4) {
      all.at[word] = [&]<size_t... Lane>(std::index_sequence<Lane...>) INFER_INLINED {
        return Words{load<uint32_t>(rows.first + Lane * rows.stride + 4 * word)...};
      }
      (std::make_index_sequence<kLanes>());
    } else {
      // Runs of four end at the block's end, and the first may overlap the next.
      const size_t start = word < Count % 4 ? 0 : word - (word - Count % 4) % 4;
      all.at[word] = rows.words(4 * start).at[word - start];
    }
  }
  return all;
}

template <size_t Bits, class Term>
struct Unpack<blocks::Group<Bits, Term>> {
  using Block = blocks::Group<Bits, Term>;
  /// Whole bytes are taken as signed, which moves the offset.
  static constexpr Form kForm = {
      .block = 32, .group = 32, .largest = Bits == 8 ? 127 : (1 << Bits) - 1, .offsets = true, .is_signed = Bits == 8};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto words = block_words<sizeof(Block) / 4>(rows);
    take(0, each_step<8>([&](size_t step) INFER_INLINED {
           constexpr size_t kFirstWord = offsetof(Block, words) / 4;
           return Block::codes_at(words.at + kFirstWord, step) ^ (kForm.is_signed ? 0x80808080 : 0);
         }),
         Words{});
    const auto term = [&](size_t i) INFER_INLINED {
      return (std::is_same_v<Term, Half> ? half_at(words.at[0], i) : as<Floats>(words.at[i])) * blocks::kTermUnit;
    };
    const Floats scale = term(0);
    const Floats second = term(1);
    const Floats minus_zero =
        multiply_add(second, splat(-1 / blocks::kZeroStep), splat(blocks::kZeroMark / blocks::kZeroStep));
    const Floats offset = second < blocks::kZeroMark ? second : scale * minus_zero;
    return {scale, kForm.is_signed ? multiply_add(scale, splat(128.0F), offset) : offset};
  }
};

template <>
struct Unpack<blocks::NVFP4Wide> : Unpack<blocks::NVFP4> {
  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const Floats half = Unpack<blocks::NVFP4>::unpack(rows, take).scale;
    const auto scale = as<Floats>(rows.words(sizeof(blocks::NVFP4Wide) - 16).at[3]);
    return {scale < 0 ? half / -scale : half * scale};
  }
};

// The rest are for FloatProduct.

struct Fp8Block {
  using Input = EvenAndOddColumns;
  static constexpr size_t kBytes = sizeof(blocks::FP8);

  INFER_INLINE static Floats step(const std::byte* block, size_t i) {
    using Halves [[gnu::vector_size(2 * kLanes)]] = uint16_t;
    using SignedHalves [[gnu::vector_size(2 * kLanes)]] = int16_t;
    const auto pairs = load<Halves>(block + offsetof(blocks::FP8, codes) + i / 2 * sizeof(Halves));
    // A code whose bits are moved into a half stands for 2^-8 times its value.
    const Halves halves = as<Halves>(as<SignedHalves>(i % 2 == 0 ? pairs << 8 : pairs) >> 1) & 0xbf80;
    return load_halves(&halves) * (load<float>(block) * 0x1p8F);
  }
};

/// The codes of step i, in the lowest bits of each lane.
INFER_INLINE Words nibbles_at(const std::byte* pairs, size_t i) {
  const auto word_of = [&](size_t lane)
                           INFER_INLINED { return splat(load<int32_t>(pairs + (i * kLanes + lane) / 8 * 4)); };
  const Ints words = lane_numbers() < 8 ? word_of(0) : word_of(kLanes - 1);
  const Ints shifts = (lane_numbers() + static_cast<int32_t>(i * kLanes)) * 4 & 31;
  return as<Words>(words) >> as<Words>(shifts);
}

template <const float (&Levels)[16]>
struct LevelsBlock {
  using Block = blocks::FloatLevels<Levels>;
  using Input = PlainColumns;
  static constexpr size_t kBytes = sizeof(Block);

  INFER_INLINE static Floats step(const std::byte* block, size_t i) {
    return look_up_floats(Levels, nibbles_at(block + offsetof(Block, nibbles), i)) * load<float>(block);
  }
};

/// A table of more than 16 entries does not fit the registers, so each weight is a load of its own.
template <size_t Bits>
[[gnu::noinline]] Floats loaded_from(const std::byte* table, const std::byte* codes) {
  using Halves [[gnu::vector_size(2 * kLanes)]] = uint16_t;
  const Halves halves = [&]<size_t... Lane>(std::index_sequence<Lane...>) INFER_INLINED {
    return Halves{load<uint16_t>(table + sizeof(Half) * blocks::Palette<Bits>::code_at(codes, Lane))...};
  }
  (std::make_index_sequence<kLanes>());
  return load_halves(&halves);
}

template <size_t Bits>
struct PaletteBlock {
  using Input = PlainColumns;
  static constexpr size_t kBytes = sizeof(blocks::Palette<Bits>);
  static constexpr size_t kTableBytes = sizeof(typename blocks::Palette<Bits>::Table);

  INFER_INLINE static Floats step(const std::byte* block, size_t i, const std::byte* table) {
    if constexpr (Bits > 4) return loaded_from<Bits>(table, block + i * kLanes * Bits / 8);
    float levels[16];
    INFER_UNROLL for (size_t first = 0; first < 16; first += kLanes)
        store(levels + first, load_halves(table + first * sizeof(Half)));
    return look_up_floats(levels, nibbles_at(block, i));
  }
};

}  // namespace
}  // namespace infer::cpu
