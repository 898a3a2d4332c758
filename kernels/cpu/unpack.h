// One `unpack` for each quantized encoding. It hands each group of a block to `take`, as the group's number, its
// codes, and a word whose byte (number % 4) is its scale; then it returns the block's own scales.
#pragma once

#include "kernels/blocks/blocks.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

struct BlockScales {
  Floats scale;
  Floats offset = {};
  RowWords<4> group_offsets = {};  ///< one unsigned byte a group
};

/// From each byte, `count` bits starting at bit `from`, moved to bit `to`.
INFER_INLINE Words bits(Words bytes, size_t from, size_t count, size_t to = 0) {
#ifdef __aarch64__  // which shifts single bytes
  if (from + count == 8 && to == 0) return as<Words>(as<Bytes>(bytes) >> from);
#endif
  const Words moved = from >= to ? bytes >> (from - to) : bytes << (to - from);
  return moved & (((1U << count) - 1) << to) * 0x01010101;
}

/// `Count` bits from bit `from` on, of the bytes that `words` hold, moved to bit `To`. They do not straddle two words.
template <size_t Count, size_t To = 0, size_t Size>
INFER_INLINE Words field(const RowWords<Size>& words, size_t from) {
  const Words word = words.at[from / 32];
  return (from % 32 >= To ? word >> (from % 32 - To) : word << (To - from % 32)) & ((1U << Count) - 1) << To;
}

INFER_INLINE Words subtract_from_bytes(Words bytes, uint8_t amount) { return as<Words>(as<Bytes>(bytes) - amount); }

template <size_t Count>
INFER_INLINE RowWords<Count> each_step(auto codes_of) {
  RowWords<Count> codes;
  INFER_UNROLL for (size_t step = 0; step < Count; ++step) codes.at[step] = codes_of(step);
  return codes;
}

/// The 32 codes in 16 bytes.
INFER_INLINE RowWords<8> nibbles(Rows rows, size_t offset) {
  const RowWords<4> bytes = rows.words(offset);
  return each_step<8>([&](size_t step) INFER_INLINED { return bits(bytes.at[step % 4], step / 4 * 4, 4); });
}

/// Codes that have their Dot's kShift already, which costs nothing when they come from a table.
template <size_t Count>
struct ShiftedCodes : RowWords<Count> {};

#ifndef INFER_HAS_BYTE_PERMUTES
/// Replaces each byte by the entry for its low (0) or high (1) nibble.
INFER_INLINE Words look_up_nibbles(const uint8_t (&table)[16], Words bytes, size_t nibble) {
  return look_up(table, bits(bytes, 4 * nibble, 4));
}
#endif

/// Each level's shifted code.
template <const int8_t (&Levels)[16], Form F>
constexpr auto kLevelCodes = [] {
  struct {
    uint8_t of[16];
  } codes{};
  for (size_t i = 0; i < 16; ++i) codes.of[i] = static_cast<uint8_t>(Levels[i] + F.zero + Dot<F>::kShift);
  return codes;
}();

/// Replaces each byte, which is below 16.
template <const int8_t (&Levels)[16], Form F, size_t Count>
INFER_INLINE ShiftedCodes<Count> levels(const RowWords<Count>& indices) {
  return {each_step<Count>([&](size_t step)
                               INFER_INLINED { return look_up(kLevelCodes<Levels, F>.of, indices.at[step]); })};
}

/// Exchanges the bits that `mask` has with those `distance` above them.
INFER_INLINE Words swap_bits(Words words, uint32_t mask, int distance) {
  const Words different = (words ^ words >> distance) & mask;
  return words ^ (different | different << distance);
}

/// Gives code j bit j of `fifth_bits` as its fifth.
INFER_INLINE RowWords<8> with_fifth_bits(const RowWords<8>& codes, Words fifth_bits) {
  // Bit (4 step + place) must reach byte `place`. Two exchanges of bits of the index do that for all steps at once.
  fifth_bits = swap_bits(fifth_bits, 0x00aa00aa, 7);   // index bits 0 and 3
  fifth_bits = swap_bits(fifth_bits, 0x0000cccc, 14);  // index bits 1 and 4
  // Within a byte, a step's bit now lies at the step's number rotated right by one.
  return each_step<8>([&](size_t step)
                          INFER_INLINED { return codes.at[step] | bits(fifth_bits, step / 2 + step % 2 * 4, 1, 4); });
}

/// Has a kForm and `unpack`. A kMostStreamed lowers the number of tokens up to which streaming beats a panel.
template <class Block>
struct Unpack {};

/// Joining each code from two parts of a block takes the registers that a fourth token needs.
constexpr size_t kMostStreamedIfJoined = 3;

/// Unpacking these costs so much more than multiplying that a panel pays from two tokens on.
struct UnpackSlowly {
  static constexpr size_t kMostStreamed = 1;
};

INFER_INLINE Floats first_half(Rows rows) { return half_at(rows.words(0).at[0], 0); }

template <>
struct Unpack<blocks::Q4_0> {
  static constexpr Form kForm = {.block = 32, .group = 32, .largest = 15, .zero = 8};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    take(0, nibbles(rows, offsetof(blocks::Q4_0, nibbles)), Words{});
    return {first_half(rows)};
  }
};

template <>
struct Unpack<blocks::Q4_1> {
  static constexpr Form kForm = {.block = 32, .group = 32, .largest = 15, .offsets = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    take(0, nibbles(rows, offsetof(blocks::Q4_1, nibbles)), Words{});
    const Words scales = rows.words(0).at[0];
    return {half_at(scales, 0), half_at(scales, 1)};
  }
};

template <>
struct Unpack<blocks::Q5_0> {
  static constexpr Form kForm = {.block = 32, .group = 32, .largest = 31, .zero = 16};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> head = rows.words(0);
    take(0, with_fifth_bits(nibbles(rows, offsetof(blocks::Q5_0, nibbles)), head.at[0] >> 16 | head.at[1] << 16),
         Words{});
    return {half_at(head.at[0], 0)};
  }
};

template <>
struct Unpack<blocks::Q5_1> {
  static constexpr Form kForm = {.block = 32, .group = 32, .largest = 31, .offsets = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> head = rows.words(0);
    take(0, with_fifth_bits(nibbles(rows, offsetof(blocks::Q5_1, nibbles)), head.at[1]), Words{});
    return {half_at(head.at[0], 0), half_at(head.at[0], 1)};
  }
};

template <>
struct Unpack<blocks::Q8_0> {
  static constexpr Form kForm = {.block = 32, .group = 32, .largest = 127, .is_signed = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    take(0, rows.words<8>(offsetof(blocks::Q8_0, codes)), Words{});
    return {first_half(rows)};
  }
};

template <>
struct Unpack<blocks::IQ4_NL> {
  static constexpr Form kForm = Unpack<blocks::Q8_0>::kForm;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    take(0, levels<blocks::kNonLinearLevels, kForm>(nibbles(rows, offsetof(blocks::IQ4_NL, nibbles))), Words{});
    return {first_half(rows)};
  }
};

template <>
struct Unpack<blocks::MXFP4> {
  static constexpr Form kForm = Unpack<blocks::Q5_0>::kForm;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    take(0, levels<blocks::kDoubledE2M1, kForm>(nibbles(rows, offsetof(blocks::MXFP4, nibbles))), Words{});
    const Ints exponent = as<Ints>(rows.words(0).at[0] & 0xff);
    return {as<Floats>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23)};  // the lowest two are subnormal
  }
};

template <>
struct Unpack<blocks::NVFP4> {
  static constexpr Form kForm = {.block = 64, .group = 16, .largest = 28, .zero = 16, .float_scales = true};
  static constexpr size_t kMostStreamed = 2;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const Words scales = rows.words(0).at[0];
    const RowWords<8> bytes = rows.words<8>(offsetof(blocks::NVFP4, nibbles));
    INFER_UNROLL for (size_t group = 0; group < 4; ++group) {
      const auto codes = levels<blocks::kDoubledE2M1, kForm>(each_step<4>(
          [&](size_t step) INFER_INLINED { return bits(bytes.at[2 * group + step % 2], step / 2 * 4, 4); }));
      const Ints byte = as<Ints>(scales >> 8 * group & 0xff);
      const Ints code = byte == 0x7f ? Ints{} : byte & 0x7f;
      take(group, codes, code < 8 ? as<Words>(to_floats(code) * 0x1p-9F) : as<Words>((code + (120 << 3)) << 20));
    }
    return {splat(0.5F)};
  }
};

template <>
struct Unpack<blocks::Q2_K> {
  static constexpr Form kForm = {.block = 256, .group = 16, .largest = 3, .offsets = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> groups = rows.words(offsetof(blocks::Q2_K, groups));
    INFER_UNROLL for (size_t run = 0; run < 4; ++run) {
      const RowWords<4> crumbs = rows.words(offsetof(blocks::Q2_K, crumbs) + 16 * run);
      INFER_UNROLL for (size_t layer = 0; layer < 4; ++layer) {
        const size_t group = run / 2 * 8 + layer * 2 + run % 2;
        take(group, each_step<4>([&](size_t step) INFER_INLINED { return bits(crumbs.at[step], 2 * layer, 2); }),
             bits(groups.at[group / 4], 0, 4));
      }
    }
    const Words scales = rows.words(sizeof(blocks::Q2_K) - 16).at[3];
    return {half_at(scales, 0), -half_at(scales, 1),
            each_step<4>([&](size_t i) INFER_INLINED { return bits(groups.at[i], 4, 4); })};
  }
};

template <>
struct Unpack<blocks::Q3_K> {
  static constexpr Form kForm = {.block = 256, .group = 16, .largest = 7, .zero = 4};
  static constexpr size_t kMostStreamed = kMostStreamedIfJoined;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> tail = rows.words(sizeof(blocks::Q3_K) - 16);  // two bytes of codes, the groups, the scale
    const auto packed = each_step<3>([&](size_t i) INFER_INLINED { return tail.at[i] >> 16 | tail.at[i + 1] << 16; });
    const auto groups = each_step<4>([&](size_t i) INFER_INLINED {
      return subtract_from_bytes(bits(packed.at[i % 2], i / 2 * 4, 4) | bits(packed.at[2], 2 * i, 2, 4), 32);
    });
    INFER_UNROLL for (size_t side = 0; side < 2; ++side) {
      const RowWords<4> third = rows.words(offsetof(blocks::Q3_K, third_bits) + 16 * side);
      INFER_UNROLL for (size_t run = 0; run < 2; ++run) {
        const RowWords<4> crumbs = rows.words(offsetof(blocks::Q3_K, crumbs) + 32 * run + 16 * side);
        INFER_UNROLL for (size_t layer = 0; layer < 4; ++layer) {
          const size_t group = run * 8 + layer * 2 + side;
          const auto codes = each_step<4>([&](size_t step) INFER_INLINED {
            return bits(crumbs.at[step], 2 * layer, 2) | bits(third.at[step], group / 2, 1, 2);
          });
          take(group, codes, groups.at[group / 4]);
        }
      }
    }
    return {half_at(tail.at[3], 1)};
  }
};

/// Q4_K and Q5_K.
template <class Block, bool HasFifthBits>
struct UnpackSixBitGroups {
  static constexpr Form kForm = {.block = 256, .group = 32, .largest = HasFifthBits ? 31 : 15, .offsets = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> head = rows.words(0);
    const auto six_bits = [&](size_t which, size_t half) INFER_INLINED {
      const Words own = head.at[1 + which];
      return half == 0 ? bits(own, 0, 6) : bits(head.at[3], 4 * which, 4) | bits(own, 6, 2, 4);
    };
    RowWords<8> fifth;
    if constexpr (HasFifthBits) fifth = rows.words<8>(offsetof(Block, fifth_bits));
    INFER_UNROLL for (size_t run = 0; run < 4; ++run) {
      const RowWords<8> bytes = rows.words<8>(offsetof(Block, nibbles) + 32 * run);
      INFER_UNROLL for (size_t group = 2 * run; group < 2 * run + 2; ++group) {
        const auto codes = each_step<8>([&](size_t step) INFER_INLINED {
          const Words low = bits(bytes.at[step], group % 2 * 4, 4);
          return HasFifthBits ? low | bits(fifth.at[step], group, 1, 4) : low;
        });
        take(group, codes, six_bits(0, group / 4));
      }
    }
    return {half_at(head.at[0], 0), -half_at(head.at[0], 1), {{six_bits(1, 0), six_bits(1, 1)}}};
  }
};

template <>
struct Unpack<blocks::Q4_K> : UnpackSixBitGroups<blocks::Q4_K, false> {};

template <>
struct Unpack<blocks::Q5_K> : UnpackSixBitGroups<blocks::Q5_K, true> {
  static constexpr size_t kMostStreamed = kMostStreamedIfJoined;
};

template <>
struct Unpack<blocks::Q6_K> {
  static constexpr Form kForm = {.block = 256, .group = 16, .largest = 63, .zero = 32};
  static constexpr size_t kMostStreamed = kMostStreamedIfJoined;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> groups = rows.words(offsetof(blocks::Q6_K, groups));
    INFER_UNROLL for (size_t part = 0; part < 4; ++part) {
      const size_t run = part / 2;
      const size_t side = part % 2;
      const RowWords<4> crumbs = rows.words(offsetof(blocks::Q6_K, crumbs) + 16 * part);
      INFER_UNROLL for (size_t quarter = 0; quarter < 2; ++quarter) {
        const RowWords<4> low = rows.words(offsetof(blocks::Q6_K, nibbles) + 64 * run + 32 * quarter + 16 * side);
        INFER_UNROLL for (size_t layer = quarter; layer < 4; layer += 2) {
          const size_t group = run * 8 + layer * 2 + side;
          const auto codes = each_step<4>([&](size_t step) INFER_INLINED {
            return bits(low.at[step], layer / 2 * 4, 4) | bits(crumbs.at[step], 2 * layer, 2, 4);
          });
          take(group, codes, groups.at[group / 4]);
        }
      }
    }
    return {half_at(rows.words(sizeof(blocks::Q6_K) - 16).at[3], 1)};
  }
};

template <>
struct Unpack<blocks::IQ4_XS> {
  static constexpr Form kForm = {.block = 256, .group = 32, .largest = 127, .is_signed = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const RowWords<4> head = rows.words(0);
    INFER_UNROLL for (size_t group = 0; group < 8; ++group) {
      const Words scale = (head.at[1] >> 4 * group & 15) | (head.at[0] >> (12 + 2 * group) & 48);
      take(group,
           levels<blocks::kNonLinearLevels, kForm>(nibbles(rows, offsetof(blocks::IQ4_XS, nibbles) + 16 * group)),
           (scale - 32) << group % 4 * 8);
    }
    return {half_at(head.at[0], 0)};
  }
};

}  // namespace
}  // namespace infer::cpu
