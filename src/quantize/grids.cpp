#include "quantize/grids.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/blocks/blocks.h"
#include "kernels/blocks/small_blocks.h"

namespace infer {
namespace {

using namespace blocks;
using Groups = const cpu::GroupScales*;
using Levels = const int8_t*;

/// Fills a run of bytes with `Bits` bits of each value, from bit `from` on: first the low bits of every byte.
template <size_t Bits, size_t Run>
void spread(uint8_t (&run)[Run], size_t from, auto value_of) {
  for (size_t i = 0; i < Run; ++i) {
    uint8_t byte = 0;
    for (size_t layer = 0; layer < 8 / Bits; ++layer) {
      byte |= (static_cast<uint8_t>(value_of(layer * Run + i)) >> from & ((1 << Bits) - 1)) << layer * Bits;
    }
    run[i] = byte;
  }
}

template <size_t Bits, size_t Runs, size_t Run>
void spread(uint8_t (&runs)[Runs][Run], size_t from, auto value_of) {
  for (size_t r = 0; r < Runs; ++r)
    spread<Bits>(runs[r], from, [&](size_t i) { return value_of(r * Run * 8 / Bits + i); });
}

/// Fills bytes with values that follow each other, from the lowest bits of the first.
template <size_t Bits, size_t Count>
void in_order(uint8_t (&bytes)[Count], auto value_of) {
  for (size_t i = 0; i < Count * 8 / Bits; ++i)
    bytes[i * Bits / 8] |= (value_of(i) & ((1 << Bits) - 1)) << i * Bits % 8;
}

auto codes(Levels levels, int zero) {
  return [=](size_t i) { return levels[i] + zero; };
}

auto non_linear_codes(Levels levels) {
  static constexpr auto kCodes = [] {
    std::array<uint8_t, 256> table{};
    for (uint8_t code = 0; code < 16; ++code) table[static_cast<uint8_t>(kNonLinearLevels[code])] = code;
    return table;
  }();
  return [=](size_t i) { return kCodes[static_cast<uint8_t>(levels[i])]; };
}

Half negated(Half value) { return {static_cast<uint16_t>(value.bits ^ 0x8000)}; }

void fill(Q4_0& block, Groups /*groups*/, Levels levels) { spread<4>(block.nibbles, 0, codes(levels, 8)); }

void fill(Q4_1& block, Groups groups, Levels levels) {
  block.offset = negated(groups->offset_scale);
  spread<4>(block.nibbles, 0, codes(levels, 0));
}

void fill(Q5_0& block, Groups /*groups*/, Levels levels) {
  spread<4>(block.nibbles, 0, codes(levels, 16));
  in_order<1>(block.fifth_bits, [&](size_t i) { return (levels[i] + 16) >> 4; });
}

void fill(Q5_1& block, Groups groups, Levels levels) {
  block.offset = negated(groups->offset_scale);
  spread<4>(block.nibbles, 0, codes(levels, 0));
  in_order<1>(block.fifth_bits, [&](size_t i) { return levels[i] >> 4; });
}

void fill(Q8_0& block, Groups /*groups*/, Levels levels) { std::copy_n(levels, Q8_0::kWeights, block.codes); }

void fill(IQ4_NL& block, Groups /*groups*/, Levels levels) { spread<4>(block.nibbles, 0, non_linear_codes(levels)); }

void fill(Q2_K& block, Groups groups, Levels levels) {
  block.min_scale = groups->offset_scale;
  in_order<8>(block.groups, [&](size_t g) { return groups[g].multiple | groups[g].offset << 4; });
  spread<2>(block.crumbs, 0, codes(levels, 0));
}

void fill(Q3_K& block, Groups groups, Levels levels) {
  const auto multiples = [&](size_t g) { return groups[g].multiple + 32; };
  spread<4>(block.group_nibbles, 0, multiples);
  spread<2>(block.group_crumbs, 4, multiples);
  spread<2>(block.crumbs, 0, codes(levels, 4));
  spread<1>(block.third_bits, 2, codes(levels, 4));
}

template <class Block>
void fill_six_bit_groups(Block& block, Groups groups, Levels levels) {
  block.min_scale = groups->offset_scale;
  for (size_t g = 0; g < 4; ++g) {
    block.groups[g] = groups[g].multiple | groups[g + 4].multiple >> 4 << 6;
    block.groups[g + 4] = groups[g].offset | groups[g + 4].offset >> 4 << 6;
    block.groups[g + 8] = (groups[g + 4].multiple & 15) | (groups[g + 4].offset & 15) << 4;
  }
  spread<4>(block.nibbles, 0, codes(levels, 0));
}

void fill(Q4_K& block, Groups groups, Levels levels) { fill_six_bit_groups(block, groups, levels); }

void fill(Q5_K& block, Groups groups, Levels levels) {
  fill_six_bit_groups(block, groups, levels);
  spread<1>(block.fifth_bits, 4, codes(levels, 0));
}

void fill(Q6_K& block, Groups groups, Levels levels) {
  for (size_t g = 0; g < 16; ++g) block.groups[g] = groups[g].multiple;
  spread<4>(block.nibbles, 0, codes(levels, 32));
  spread<2>(block.crumbs, 4, codes(levels, 32));
}

void fill(IQ4_XS& block, Groups groups, Levels levels) {
  in_order<4>(block.group_nibbles, [&](size_t g) { return groups[g].multiple + 32; });
  for (size_t g = 0; g < 8; ++g) block.group_crumbs |= (groups[g].multiple + 32) >> 4 << 2 * g;
  spread<4>(block.nibbles, 0, non_linear_codes(levels));
}

/// The number of the entry that has the magnitudes of this run of the book's width.
unsigned entry_of(const CodeBook& book, Levels levels, size_t run) {
  unsigned digits = 0;
  for (size_t i = 0; i < book.width; ++i) {
    digits |= (std::find(book.levels, book.levels + book.digits, std::abs(levels[run * book.width + i])) - book.levels)
              << i * book.digit_bits;
  }
  return std::lower_bound(book.entries, book.entries + book.size, digits) - book.entries;
}

unsigned signs_of(Levels levels, size_t run) {
  unsigned signs = 0;
  for (size_t i = 0; i < 8; ++i) signs |= (levels[8 * run + i] < 0 ? 1 : 0) << i;
  return signs;
}

auto odd_multiples(Groups groups) {
  return [=](size_t g) { return groups[g].multiple / 2; };
}

void fill_signs_and_scale(uint16_t (&halves)[2], Groups groups, Levels levels, size_t g) {
  uint32_t bits = static_cast<uint32_t>(odd_multiples(groups)(g)) << 28;
  for (size_t run = 0; run < 4; ++run) bits |= (signs_of(levels, 4 * g + run) & 127) << 7 * run;
  halves[0] = bits;
  halves[1] = bits >> 16;
}

/// The grid's scale is the whole factor of a level, and these blocks store a multiple of that.
Half times(Half scale, float factor) { return Half::from(static_cast<float>(scale) * factor); }

void fill(IQ2_XXS& block, Groups groups, Levels levels) {
  block.scale = times(block.scale, 8);
  for (size_t g = 0; g < 8; ++g) {
    in_order<8>(block.groups[g].entries, [&](size_t run) { return entry_of(kIq2XxsBook, levels, 4 * g + run); });
    fill_signs_and_scale(block.groups[g].signs_and_scale, groups, levels, g);
  }
}

void fill(IQ2_XS& block, Groups groups, Levels levels) {
  block.scale = times(block.scale, 8);
  for (size_t run = 0; run < 32; ++run)
    block.runs[run] = entry_of(kIq2XsBook, levels, run) | signs_of(levels, run) << 9;
  in_order<4>(block.groups, odd_multiples(groups));
}

void fill(IQ2_S& block, Groups groups, Levels levels) {
  block.scale = times(block.scale, 8);
  in_order<8>(block.entries, [&](size_t run) { return entry_of(kIq2SBook, levels, run); });
  in_order<2>(block.entry_crumbs, [&](size_t run) { return entry_of(kIq2SBook, levels, run) >> 8; });
  in_order<8>(block.signs, [&](size_t run) { return signs_of(levels, run); });
  in_order<4>(block.groups, odd_multiples(groups));
}

void fill(IQ3_XXS& block, Groups groups, Levels levels) {
  block.scale = times(block.scale, 4);
  in_order<8>(block.entries, [&](size_t run) { return entry_of(kIq3XxsBook, levels, run); });
  for (size_t g = 0; g < 8; ++g) fill_signs_and_scale(block.signs_and_scales[g], groups, levels, g);
}

void fill(IQ3_S& block, Groups groups, Levels levels) {
  in_order<8>(block.entries, [&](size_t run) { return entry_of(kIq3SBook, levels, run); });
  in_order<1>(block.ninth_bits, [&](size_t run) { return entry_of(kIq3SBook, levels, run) >> 8; });
  in_order<8>(block.signs, [&](size_t run) { return signs_of(levels, run); });
  in_order<4>(block.groups, odd_multiples(groups));
}

template <class Block>
bool pack(Groups groups, Levels levels, std::byte* out) {
  Block block{};
  block.scale = groups->scale;
  fill(block, groups, levels);
  std::memcpy(out, &block, sizeof block);
  return std::isfinite(static_cast<float>(block.scale) + static_cast<float>(groups->offset_scale));
}

using enum cpu::Grid::Levels;

// clang-format off
constexpr std::array kWritables = {
    //                        block group   levels    multiples                                   search
    Writable{Encoding::iq2_xxs, {256, 32,  -43,  43,    1,  31, book_even_signs, &kIq2XxsBook, -0.25F, 0.35F,  5}, pack<IQ2_XXS>},
    Writable{Encoding::iq2_xs,  {256, 16,  -43,  43,    1,  31, book_even_signs, &kIq2XsBook,  -0.35F, 0.25F,  5}, pack<IQ2_XS>},
    Writable{Encoding::iq2_s,   {256, 16,  -43,  43,    1,  31, book,            &kIq2SBook,   -0.35F, 0.25F,  5}, pack<IQ2_S>},
    Writable{Encoding::q2_k,    {256, 16,    0,   3,    0,  15, whole,           nullptr,      -0.10F, 0.60F,  6}, pack<Q2_K>},
    Writable{Encoding::iq3_xxs, {256, 32,  -62,  62,    1,  31, book_even_signs, &kIq3XxsBook, -0.25F, 0.20F,  7}, pack<IQ3_XXS>},
    Writable{Encoding::q3_k,    {256, 16,   -4,   3,  -32,  31, whole,           nullptr,      -0.25F, 0.35F, 13}, pack<Q3_K>},
    Writable{Encoding::iq3_s,   {256, 32,  -15,  15,    1,  31, book,            &kIq3SBook,   -0.25F, 0.20F,  7}, pack<IQ3_S>},
    Writable{Encoding::iq4_xs,  {256, 32, -127, 113,  -32,  31, non_linear,      nullptr,      -0.14F, 0.10F,  9}, pack<IQ4_XS>},
    Writable{Encoding::q4_k,    {256, 32,    0,  15,    0,  63, whole,           nullptr,      -0.04F, 0.12F,  7}, pack<Q4_K>},
    Writable{Encoding::iq4_nl,  { 32, 32, -127, 113,    1,   1, non_linear,      nullptr,      -0.14F, 0.10F, 13}, pack<IQ4_NL>},
    Writable{Encoding::q4_0,    { 32, 32,   -8,   7,    1,   1, whole,           nullptr,      -0.12F, 0.15F, 10}, pack<Q4_0>},
    Writable{Encoding::q4_1,    { 32, 32,    0,  15,    1,   1, whole,           nullptr,      -0.06F, 0.14F, 25}, pack<Q4_1>},
    Writable{Encoding::q5_k,    {256, 32,    0,  31,    0,  63, whole,           nullptr,      -0.04F, 0.05F,  7}, pack<Q5_K>},
    Writable{Encoding::q5_0,    { 32, 32,  -16,  15,    1,   1, whole,           nullptr,      -0.10F, 0.07F, 12}, pack<Q5_0>},
    Writable{Encoding::q5_1,    { 32, 32,    0,  31,    1,   1, whole,           nullptr,      -0.07F, 0.07F, 31}, pack<Q5_1>},
    Writable{Encoding::q6_k,    {256, 16,  -32,  31, -128, 127, whole,           nullptr,      -0.10F, 0.02F, 13}, pack<Q6_K>},
    Writable{Encoding::q8_0,    { 32, 32, -127, 127,    1,   1, whole,           nullptr,      -0.04F, 0.00F, 13}, pack<Q8_0>},
};
// clang-format on

}  // namespace

std::span<const Writable> writables() { return kWritables; }

std::vector<const Writable*> targets_for(const Tensor& matrix) {
  std::vector<const Writable*> targets;
  for (const Writable& target : kWritables) {
    if (matrix.columns() % target.grid.block == 0) targets.push_back(&target);
  }
  return targets;
}

const Writable* find_writable(Encoding encoding) {
  const auto* found = std::ranges::find(kWritables, encoding, &Writable::encoding);
  return found == kWritables.end() ? nullptr : found;
}

}  // namespace infer
