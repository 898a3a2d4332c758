// The plain decoder of each encoding: the definition that every kernel is tested against.
#include "kernels/blocks/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/blocks/blocks.h"
#include "kernels/blocks/code_books.h"
#include "kernels/blocks/group_blocks.h"
#include "kernels/blocks/small_blocks.h"

namespace infer {
namespace {

using namespace blocks;

/// Value i of those that are spread over a run of bytes, `bits` at a time: first the low bits of every byte.
template <size_t Run>
int field(const uint8_t (&run)[Run], size_t i, size_t bits) {
  return run[i % Run] >> (i / Run * bits) & ((1 << bits) - 1);
}

float times(Half scale, int factor) { return static_cast<float>(scale) * static_cast<float>(factor); }

template <class Block>
int five_bit_code(const Block& block, size_t i) {
  return field(block.nibbles, i, 4) | (block.fifth_bits[i / 8] >> i % 8 & 1) << 4;
}

template <class Block>
float six_bit_group_weight(const Block& block, size_t group, int code) {
  const auto six_bits = [&](size_t which) {
    const uint8_t* own = block.groups + 4 * which;
    return group < 4 ? own[group] & 63 : (block.groups[group + 4] >> 4 * which & 15) | own[group - 4] >> 6 << 4;
  };
  return times(block.scale, six_bits(0)) * static_cast<float>(code) - times(block.min_scale, six_bits(1));
}

float weight(const Q4_0& block, size_t i) { return times(block.scale, field(block.nibbles, i, 4) - 8); }

float weight(const Q4_1& block, size_t i) {
  return times(block.scale, field(block.nibbles, i, 4)) + static_cast<float>(block.offset);
}

float weight(const Q5_0& block, size_t i) { return times(block.scale, five_bit_code(block, i) - 16); }

float weight(const Q5_1& block, size_t i) {
  return times(block.scale, five_bit_code(block, i)) + static_cast<float>(block.offset);
}

float weight(const Q8_0& block, size_t i) { return times(block.scale, block.codes[i]); }

float weight(const IQ4_NL& block, size_t i) { return times(block.scale, kNonLinearLevels[field(block.nibbles, i, 4)]); }

float weight(const MXFP4& block, size_t i) {
  return std::ldexp(static_cast<float>(kDoubledE2M1[field(block.nibbles, i, 4)]), block.exponent - 128);
}

float weight(const Q2_K& block, size_t i) {
  const int group = block.groups[i / 16];
  const int code = field(block.crumbs[i / 128], i % 128, 2);
  return times(block.scale, group & 15) * static_cast<float>(code) - times(block.min_scale, group >> 4);
}

float weight(const Q3_K& block, size_t i) {
  const int group = field(block.group_nibbles, i / 16, 4) | field(block.group_crumbs, i / 16, 2) << 4;
  const int code = field(block.crumbs[i / 128], i % 128, 2) | field(block.third_bits, i, 1) << 2;
  return times(block.scale, group - 32) * static_cast<float>(code - 4);
}

float weight(const Q4_K& block, size_t i) {
  return six_bit_group_weight(block, i / 32, field(block.nibbles[i / 64], i % 64, 4));
}

float weight(const Q5_K& block, size_t i) {
  const int code = field(block.nibbles[i / 64], i % 64, 4) | field(block.fifth_bits, i, 1) << 4;
  return six_bit_group_weight(block, i / 32, code);
}

float weight(const Q6_K& block, size_t i) {
  const int code = field(block.nibbles[i / 128], i % 128, 4) | field(block.crumbs[i / 128], i % 128, 2) << 4;
  return times(block.scale, block.groups[i / 16]) * static_cast<float>(code - 32);
}

float weight(const IQ4_XS& block, size_t i) {
  const size_t at = i / 32;
  const int group = (block.group_nibbles[at / 2] >> at % 2 * 4 & 15) | (block.group_crumbs >> 2 * at & 3) << 4;
  return times(block.scale, group - 32) * static_cast<float>(kNonLinearLevels[field(block.nibbles[at], i % 32, 4)]);
}

float weight(const NVFP4Wide& wide, size_t i) {
  const NVFP4& block = wide.narrow;
  const float group = block.groups[i / 16] == 0x7f ? 0 : e4m3(block.groups[i / 16] & 0x7f);
  const float scale = wide.scale < 0 ? group / -wide.scale : group * wide.scale;
  return scale * (static_cast<float>(kDoubledE2M1[field(block.nibbles[i / 16], i % 16, 4)]) / 2);
}

float weight(const NVFP4& block, size_t i) { return weight(NVFP4Wide{block, 1}, i); }

/// Value i of those that follow each other, `bits` at a time, from the lowest bits of the first byte.
unsigned packed(const uint8_t* bytes, size_t i, size_t bits) {
  return bytes[i * bits / 8] >> i * bits % 8 & ((1U << bits) - 1);
}

uint32_t joined(const uint16_t (&halves)[2]) { return halves[0] | uint32_t{halves[1]} << 16; }

unsigned with_parity(unsigned signs) { return (signs & 127) | std::popcount(signs & 127) % 2 << 7; }

/// Weight i, from its entry and the signs of its run.
float signed_level(float scale, unsigned s, const CodeBook& book, size_t entry, unsigned signs, size_t i) {
  const float magnitude = scale * static_cast<float>(2 * s + 1) * static_cast<float>(book.level(entry, i % book.width));
  return (signs >> i % 8 & 1) != 0 ? -magnitude : magnitude;
}

float weight(const IQ2_XXS& block, size_t i) {
  const uint32_t rest = joined(block.groups[i / 32].signs_and_scale);
  const size_t run = i / 8 % 4;
  return signed_level(times(block.scale, 1) / 8, rest >> 28, kIq2XxsBook, block.groups[i / 32].entries[run],
                      with_parity(rest >> 7 * run), i);
}

float weight(const IQ2_XS& block, size_t i) {
  const unsigned run = block.runs[i / 8];
  return signed_level(times(block.scale, 1) / 8, packed(block.groups, i / 16, 4), kIq2XsBook, run & 511,
                      with_parity(run >> 9), i);
}

float weight(const IQ2_S& block, size_t i) {
  const unsigned entry = block.entries[i / 8] | packed(block.entry_crumbs, i / 8, 2) << 8;
  return signed_level(times(block.scale, 1) / 8, packed(block.groups, i / 16, 4), kIq2SBook, entry, block.signs[i / 8],
                      i);
}

float weight(const IQ3_XXS& block, size_t i) {
  const uint32_t rest = joined(block.signs_and_scales[i / 32]);
  return signed_level(times(block.scale, 1) / 4, rest >> 28, kIq3XxsBook, block.entries[i / 4],
                      with_parity(rest >> i / 8 % 4 * 7), i);
}

float weight(const IQ3_S& block, size_t i) {
  const unsigned entry = block.entries[i / 4] | packed(block.ninth_bits, i / 4, 1) << 8;
  return signed_level(times(block.scale, 1), packed(block.groups, i / 32, 4), kIq3SBook, entry, block.signs[i / 8], i);
}

float shifted_level(Half scale, int s, size_t entry, bool minus, size_t i) {
  return times(scale, 2 * (s & 7) + 1) / 8 * static_cast<float>(kIq1Book.level(entry, i % 8) + (minus ? -1 : 1));
}

float weight(const IQ1_S& block, size_t i) {
  const int group = block.groups[i / 32];
  return shifted_level(block.scale, group >> 12, block.entries[i / 8] | (group >> i / 8 % 4 * 3 & 7) << 8,
                       group >> 15 != 0, i);
}

float weight(const IQ1_M& block, size_t i) {
  Half scale{};
  for (size_t quarter = 0; quarter < 4; ++quarter) scale.bits |= block.groups[quarter] >> 12 << 4 * quarter;
  const unsigned run = packed(block.runs, i / 8, 4);
  return shifted_level(scale, block.groups[i / 64] >> i / 16 % 4 * 3, block.entries[i / 8] | (run & 7) << 8, run >= 8,
                       i);
}

float weight(const TQ1_0& block, size_t i) {
  const auto [byte, power] = TQ1_0::place_of(i);
  return times(block.scale, block.fractions[byte] * power % 256 * 3 / 256 - 1);
}

float weight(const TQ2_0& block, size_t i) { return times(block.scale, field(block.crumbs[i / 128], i % 128, 2) - 1); }

float weight(const Q1_0& block, size_t i) { return times(block.scale, packed(block.is_positive, i, 1) != 0 ? 1 : -1); }

float weight(const Q2_0& block, size_t i) {
  return times(block.scale, static_cast<int>(packed(block.crumbs, i, 2)) - 1);
}

template <size_t Bits, class Term>
float weight(const Group<Bits, Term>& block, size_t i) {
  const auto code = static_cast<float>(block.codes_at(block.words, i / 4) >> i % 4 * 8 & 255);
  const float scale = static_cast<float>(block.scale) * kTermUnit;
  const float offset = static_cast<float>(block.offset) * kTermUnit;
  return offset < kZeroMark ? scale * code + offset : scale * (code - (offset - kZeroMark) / kZeroStep);
}

float weight(const FP8& block, size_t i) { return e4m3(block.codes[i]) * block.scale; }

template <const float (&Levels)[16]>
float weight(const FloatLevels<Levels>& block, size_t i) {
  return Levels[packed(block.nibbles, i, 4)] * block.scale;
}

template <class Block>
void decode_blocks(const std::byte* bytes, size_t count, float* weights) {
  for (size_t b = 0; b < count; ++b) {
    Block block;
    std::memcpy(&block, bytes + b * sizeof block, sizeof block);
    for (size_t i = 0; i < Block::kWeights; ++i) *weights++ = weight(block, i);
  }
}

template <class Block>
void decode_palette(const std::byte* row, size_t count, float* weights) {
  typename Block::Table table;
  std::memcpy(table, row, sizeof table);
  for (size_t i = 0; i < count * Block::kWeights; ++i)
    weights[i] = static_cast<float>(table[Block::code_at(row + sizeof table, i)]);
}

template <class Float>
void decode_floats(const std::byte* bytes, size_t count, float* weights) {
  for (size_t i = 0; i < count; ++i) {
    Float value;
    std::memcpy(&value, bytes + i * sizeof value, sizeof value);
    weights[i] = static_cast<float>(value);
  }
}

template <class Block>
constexpr EncodingInfo quantized(Encoding encoding, std::string_view name) {
  return {encoding, name, Block::kWeights, sizeof(Block), decode_blocks<Block>};
}

template <class Block>
constexpr EncodingInfo palettized(Encoding encoding, std::string_view name) {
  return {encoding, name, Block::kWeights, sizeof(Block), decode_palette<Block>, sizeof(typename Block::Table)};
}

constexpr EncodingInfo unreadable(uint32_t number, std::string_view name, size_t weights, size_t bytes) {
  return {static_cast<Encoding>(number), name, weights, bytes};
}

constexpr std::array kEncodings = {
    EncodingInfo{Encoding::f32, "F32", 1, 4, decode_floats<float>},
    EncodingInfo{Encoding::f16, "F16", 1, 2, decode_floats<Half>},
    EncodingInfo{Encoding::bf16, "BF16", 1, 2, decode_floats<BFloat>},
    quantized<Q4_0>(Encoding::q4_0, "Q4_0"),
    quantized<Q4_1>(Encoding::q4_1, "Q4_1"),
    quantized<Q5_0>(Encoding::q5_0, "Q5_0"),
    quantized<Q5_1>(Encoding::q5_1, "Q5_1"),
    quantized<Q8_0>(Encoding::q8_0, "Q8_0"),
    quantized<Q2_K>(Encoding::q2_k, "Q2_K"),
    quantized<Q3_K>(Encoding::q3_k, "Q3_K"),
    quantized<Q4_K>(Encoding::q4_k, "Q4_K"),
    quantized<Q5_K>(Encoding::q5_k, "Q5_K"),
    quantized<Q6_K>(Encoding::q6_k, "Q6_K"),
    quantized<IQ4_NL>(Encoding::iq4_nl, "IQ4_NL"),
    quantized<IQ4_XS>(Encoding::iq4_xs, "IQ4_XS"),
    quantized<MXFP4>(Encoding::mxfp4, "MXFP4"),
    quantized<NVFP4>(Encoding::nvfp4, "NVFP4"),
    quantized<IQ1_S>(Encoding::iq1_s, "IQ1_S"),
    quantized<IQ1_M>(Encoding::iq1_m, "IQ1_M"),
    quantized<IQ2_XXS>(Encoding::iq2_xxs, "IQ2_XXS"),
    quantized<IQ2_XS>(Encoding::iq2_xs, "IQ2_XS"),
    quantized<IQ2_S>(Encoding::iq2_s, "IQ2_S"),
    quantized<IQ3_XXS>(Encoding::iq3_xxs, "IQ3_XXS"),
    quantized<IQ3_S>(Encoding::iq3_s, "IQ3_S"),
    quantized<TQ1_0>(Encoding::tq1_0, "TQ1_0"),
    quantized<TQ2_0>(Encoding::tq2_0, "TQ2_0"),
    quantized<Q1_0>(Encoding::q1_0, "Q1_0"),
    quantized<Q2_0>(Encoding::q2_0, "Q2_0"),
    quantized<Group<2>>(Encoding::g2, "G2"),
    quantized<Group<3>>(Encoding::g3, "G3"),
    quantized<Group<4>>(Encoding::g4, "G4"),
    quantized<Group<5>>(Encoding::g5, "G5"),
    quantized<Group<6>>(Encoding::g6, "G6"),
    quantized<Group<8>>(Encoding::g8, "G8"),
    quantized<Group<4, float>>(Encoding::g4_wide, "G4W"),
    quantized<Group<8, float>>(Encoding::g8_wide, "G8W"),
    quantized<FP8>(Encoding::fp8, "FP8"),
    quantized<NF4>(Encoding::nf4, "NF4"),
    quantized<FP4>(Encoding::fp4, "FP4"),
    quantized<NVFP4Wide>(Encoding::nvfp4_wide, "NVFP4W"),
    palettized<Palette<4>>(Encoding::p4, "P4"),
    palettized<Palette<6>>(Encoding::p6, "P6"),
    palettized<Palette<8>>(Encoding::p8, "P8"),
    unreadable(9, "Q8_1", 32, 36),
    unreadable(15, "Q8_K", 256, 292),
    unreadable(24, "I8", 1, 1),
    unreadable(25, "I16", 1, 2),
    unreadable(26, "I32", 1, 4),
    unreadable(27, "I64", 1, 8),
    unreadable(28, "F64", 1, 8),
    unreadable(1021, "F8_E4M3", 1, 1),
};

}  // namespace

std::span<const EncodingInfo> encodings() { return kEncodings; }

const EncodingInfo* find_encoding(uint32_t number) {
  const auto* found = std::ranges::find(kEncodings, static_cast<Encoding>(number), &EncodingInfo::encoding);
  return found == kEncodings.end() || !found->is_in_gguf() ? nullptr : found;
}

const EncodingInfo& info(Encoding encoding) {
  return *std::ranges::find(kEncodings, encoding, &EncodingInfo::encoding);
}

void decode(Encoding encoding, const std::byte* blocks, std::span<float> weights) {
  const EncodingInfo& layout = info(encoding);
  layout.decode(blocks, weights.size() / layout.block_weights, weights.data());
}

}  // namespace infer
