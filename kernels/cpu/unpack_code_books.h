// `unpack` for the encodings with a code book. An entry is looked up as 16 bits of digits, two entries to a lane. A
// digit and its sign then form a nibble, and a byte shuffle turns nibbles into levels.
//
// The work goes by "sixteens" of weights, whose steps are interleaved (see Form): a lane's low half serves the first
// eight weights and its high half the others. In each half, the low byte has the even weights and the high byte the
// odd.
#pragma once

#include "kernels/blocks/code_books.h"
#include "kernels/blocks/small_blocks.h"
#include "kernels/cpu/short_look_up.h"
#include "kernels/cpu/unpack.h"

namespace infer::cpu {
namespace {

template <const blocks::CodeBook& Book>
constexpr uint16_t digits_of(size_t entry) {
  uint16_t digits = 0;
  for (size_t i = 0; i < Book.width; ++i) digits |= Book.digit(entry, i) << (i % 2 * 8 + i / 2 * 16 / Book.width);
  return digits;
}

/// What a nibble stands for: the digit is in its low bits, and any other bit means minus.
template <const blocks::CodeBook& Book>
struct NibbleLevels {
  template <size_t Nibble>
  static constexpr int8_t kAt = [] {
    const int8_t level = Book.levels[Nibble % (1 << Book.digit_bits)];
    const int sign = Nibble >> Book.digit_bits == 0 ? 1 : -1;
    return &Book == &blocks::kIq1Book ? level + sign : level * sign;
  }();
  static constexpr int8_t kAll[16] = {kAt<0>, kAt<1>, kAt<2>,  kAt<3>,  kAt<4>,  kAt<5>,  kAt<6>,  kAt<7>,
                                      kAt<8>, kAt<9>, kAt<10>, kAt<11>, kAt<12>, kAt<13>, kAt<14>, kAt<15>};
};

INFER_INLINE Words select_bits(uint32_t mask, Words where_set, Words elsewhere) {
  return ((where_set ^ elsewhere) & mask) ^ elsewhere;
}

/// The functions give each vector of entries' numbers, each sixteen's signs, and each group's s. Of the signs, a
/// lane's byte holds those of its own weights, at the bits that they have in a sign byte of the file.
template <const blocks::CodeBook& Book, Form F>
INFER_INLINE void look_up_groups(auto numbers_of, auto signs_of, auto s_of, auto take) {
  constexpr size_t kGroups = F.groups();
  constexpr size_t kSteps = F.steps();
  constexpr const auto& kCodes = kLevelCodes<NibbleLevels<Book>::kAll, F>.of;
  ShortLookUp<Book.size, digits_of<Book>, 256 / Book.width / 2> entries(numbers_of);
  INFER_UNROLL for (size_t group = 0; group < kGroups; ++group) {
    ShiftedCodes<kSteps> codes;
    INFER_UNROLL for (size_t step = 0; step < kSteps; step += 4) {
      const size_t sixteen = (group * kSteps + step) / 4;
      const Words signs = signs_of(sixteen);
      if constexpr (Book.width == 8) {
        const Words digits = entries.take(sixteen);
        INFER_UNROLL for (size_t i = 0; i < 2; ++i) {
          const Words both = select_bits(0x33333333, digits >> 2 * i, signs << (2 - 2 * i));
          codes.at[step + i] = look_up_nibbles(kCodes, both, 0);
          codes.at[step + i + 2] = look_up_nibbles(kCodes, both, 1);
        }
      } else {
        static constexpr uint8_t kSignBits[16] = {0,    8,    8,    8,    0x80, 0x88, 0x88, 0x88,
                                                  0x80, 0x88, 0x88, 0x88, 0x80, 0x88, 0x88, 0x88};
        INFER_UNROLL for (size_t i = 0; i < 2; ++i) {
          const Words both = entries.take(2 * sixteen + i) | look_up_nibbles(kSignBits, signs, i);
          codes.at[step + 2 * i] = look_up_nibbles(kCodes, both, 0);
          codes.at[step + 2 * i + 1] = look_up_nibbles(kCodes, both, 1);
        }
      }
    }
    take(group, codes, (2 * s_of(group) + 1) << group % 4 * 8);
  }
}

/// In each lane, byte Low fills the low half and byte High the high one.
template <size_t Low, size_t High>
INFER_INLINE Words doubled(Words words) {
  return [&]<size_t... Byte>(std::index_sequence<Byte...>) INFER_INLINED {
    return as<Words>(shuffle<(Byte / 4 * 4 + (Byte % 4 < 2 ? Low : High))...>(as<Bytes>(words), as<Bytes>(words)));
  }
  (std::make_index_sequence<sizeof words>());
}

/// The same for the first or the second two bytes.
INFER_INLINE Words doubled(Words words, size_t pair) { return pair == 0 ? doubled<0, 1>(words) : doubled<2, 3>(words); }

constexpr uint32_t kLowBytes = 0x00ff00ff;
constexpr uint32_t kOwnSigns = 0xaa55aa55;

/// The upper bits of two entries' numbers.
template <size_t Count, size_t Size>
INFER_INLINE Words upper_bits(const RowWords<Size>& words, size_t low_from, size_t high_from) {
  return field<Count, 8>(words, low_from) | field<Count, 24>(words, high_from);
}

/// Gives each byte of seven signs its eighth.
INFER_INLINE Words with_parity(Words sevens) {
  static constexpr uint8_t kOdd[16] = {0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
  return sevens | look_up_nibbles(kOdd, sevens ^ sevens >> 4, 0);
}

/// The four runs of seven signs in a word, as a sixteen's signs.
INFER_INLINE Words packed_signs(Words packed, size_t sixteen) {
  const Words halves = (packed & 0x3fff) | (packed << 2 & 0x3fff0000);
  return doubled(with_parity((halves & 0x007f007f) | (halves << 1 & 0x7f007f00)), sixteen % 2) & kOwnSigns;
}

constexpr Form kWideGroupsOfLevels = {.block = 256, .group = 32, .largest = 62, .is_signed = true, .interleaved = true};
constexpr Form kNarrowGroupsOfLevels = {
    .block = 256, .group = 16, .largest = 43, .is_signed = true, .interleaved = true};

template <>
struct Unpack<blocks::IQ2_XXS> : UnpackSlowly {
  static constexpr Form kForm = kWideGroupsOfLevels;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto words = rows.words<16>(offsetof(blocks::IQ2_XXS, groups));
    look_up_groups<blocks::kIq2XxsBook, kForm>(
        [&](size_t i) INFER_INLINED { return doubled(words.at[i / 2 * 2], i % 2) & kLowBytes; },
        [&](size_t i) INFER_INLINED { return packed_signs(words.at[i / 2 * 2 + 1], i); },
        [&](size_t group) INFER_INLINED { return words.at[2 * group + 1] >> 28; }, take);
    return {first_half(rows) / 8};
  }
};

template <>
struct Unpack<blocks::IQ2_XS> : UnpackSlowly {
  static constexpr Form kForm = kNarrowGroupsOfLevels;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto runs = rows.words<16>(offsetof(blocks::IQ2_XS, runs));
    const auto tail = rows.words<4>(sizeof(blocks::IQ2_XS) - 16);
    look_up_groups<blocks::kIq2XsBook, kForm>(
        [&](size_t i) INFER_INLINED { return runs.at[i] & 0x01ff01ff; },
        [&](size_t i)
            INFER_INLINED { return doubled<0, 2>(with_parity(as<Words>(as<Shorts>(runs.at[i]) >> 9))) & kOwnSigns; },
        [&](size_t group) INFER_INLINED { return field<4>(tail, 64 + 4 * group); }, take);
    return {first_half(rows) / 8};
  }
};

template <>
struct Unpack<blocks::IQ2_S> : UnpackSlowly {
  static constexpr Form kForm = kNarrowGroupsOfLevels;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto entries = rows.words<8>(offsetof(blocks::IQ2_S, entries));
    const auto signs = rows.words<8>(offsetof(blocks::IQ2_S, signs));
    const auto tail = rows.words<4>(offsetof(blocks::IQ2_S, entry_crumbs));
    look_up_groups<blocks::kIq2SBook, kForm>(
        [&](size_t i) INFER_INLINED {
          return (doubled(entries.at[i / 2], i % 2) & kLowBytes) | upper_bits<2>(tail, 4 * i, 4 * i + 2);
        },
        [&](size_t i) INFER_INLINED { return doubled(signs.at[i / 2], i % 2) & kOwnSigns; },
        [&](size_t group) INFER_INLINED { return field<4>(tail, 64 + 4 * group); }, take);
    return {first_half(rows) / 8};
  }
};

template <>
struct Unpack<blocks::IQ3_XXS> : UnpackSlowly {
  static constexpr Form kForm = kWideGroupsOfLevels;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto entries = rows.words<16>(offsetof(blocks::IQ3_XXS, entries));
    const auto rest = rows.words<8>(offsetof(blocks::IQ3_XXS, signs_and_scales));
    look_up_groups<blocks::kIq3XxsBook, kForm>([&](size_t i)
                                                   INFER_INLINED { return entries.at[i / 2] >> i % 2 * 8 & kLowBytes; },
                                               [&](size_t i) INFER_INLINED { return packed_signs(rest.at[i / 2], i); },
                                               [&](size_t group) INFER_INLINED { return rest.at[group] >> 28; }, take);
    return {first_half(rows) / 4};
  }
};

template <>
struct Unpack<blocks::IQ3_S> : UnpackSlowly {
  static constexpr Form kForm = {.block = 256, .group = 32, .largest = 30, .zero = 15, .interleaved = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto entries = rows.words<16>(offsetof(blocks::IQ3_S, entries));
    const auto rest = rows.words<12>(offsetof(blocks::IQ3_S, ninth_bits) - 4);
    look_up_groups<blocks::kIq3SBook, kForm>(
        [&](size_t i) INFER_INLINED {
          const size_t first = 32 + i / 2 * 4 + i % 2;
          return (entries.at[i / 2] >> i % 2 * 8 & kLowBytes) | upper_bits<1>(rest, first, first + 2);
        },
        [&](size_t i) INFER_INLINED { return doubled(rest.at[3 + i / 2], i % 2) & kOwnSigns; },
        [&](size_t group) INFER_INLINED { return field<4>(rest, 352 + 4 * group); }, take);
    return {first_half(rows)};
  }
};

template <>
struct Unpack<blocks::IQ1_S> : UnpackSlowly {
  static constexpr Form kForm = Unpack<blocks::IQ3_S>::kForm;

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto entries = rows.words<8>(offsetof(blocks::IQ1_S, entries));
    const auto groups = rows.words<4>(offsetof(blocks::IQ1_S, groups));
    look_up_groups<blocks::kIq1Book, kForm>(
        [&](size_t i) INFER_INLINED {
          const size_t first = i / 2 * 16 + i % 2 * 6;
          return (doubled(entries.at[i / 2], i % 2) & kLowBytes) | upper_bits<3>(groups, first, first + 3);
        },
        [&](size_t i)
            INFER_INLINED { return as<Words>(as<Ints>(groups.at[i / 4] << (i / 2 % 2 == 0 ? 16 : 0)) >> 31); },
        [&](size_t group) INFER_INLINED { return field<3>(groups, group * 16 + 12); }, take);
    return {first_half(rows) / 8};
  }
};

template <>
struct Unpack<blocks::IQ1_M> : UnpackSlowly {
  static constexpr Form kForm = {.block = 256, .group = 16, .largest = 18, .zero = 9, .interleaved = true};

  INFER_INLINE static BlockScales unpack(Rows rows, auto take) {
    const auto entries = rows.words<8>(offsetof(blocks::IQ1_M, entries));
    const auto runs = rows.words<4>(offsetof(blocks::IQ1_M, runs));
    const auto tail = rows.words<4>(sizeof(blocks::IQ1_M) - 16);
    const auto nibbles_of = [&](size_t i) INFER_INLINED { return upper_bits<4>(runs, 8 * i, 8 * i + 4); };
    look_up_groups<blocks::kIq1Book, kForm>(
        [&](size_t i)
            INFER_INLINED { return (doubled(entries.at[i / 2], i % 2) & kLowBytes) | (nibbles_of(i) & 0x07000700); },
        [&](size_t i) INFER_INLINED { return as<Words>(as<SignedShorts>(nibbles_of(i) << 4) >> 15); },
        [&](size_t group) INFER_INLINED { return field<3>(tail, 64 + group / 4 * 16 + group % 4 * 3); }, take);
    Words scale{};
    INFER_UNROLL for (size_t i = 0; i < 4; ++i) scale |= field<4>(tail, 76 + 16 * i) << 4 * i;
    return {half_at(scale, 0) / 8};
  }
};

}  // namespace
}  // namespace infer::cpu
