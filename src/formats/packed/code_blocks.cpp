#include "formats/packed/code_blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/blocks/blocks.h"
#include "kernels/blocks/group_blocks.h"

namespace infer::packed {
namespace {

using namespace blocks;

/// Calls `work` with an empty block of the encoding, if that is a group encoding.
bool with_group_block(Encoding encoding, const auto& work) {
  switch (encoding) {
    case Encoding::g2: work(Group<2>{}); break;
    case Encoding::g3: work(Group<3>{}); break;
    case Encoding::g4: work(Group<4>{}); break;
    case Encoding::g5: work(Group<5>{}); break;
    case Encoding::g6: work(Group<6>{}); break;
    case Encoding::g8: work(Group<8>{}); break;
    case Encoding::g4_wide: work(Group<4, float>{}); break;
    case Encoding::g8_wide: work(Group<8, float>{}); break;
    default: return false;
  }
  return true;
}

void set_term(Half& term, float value) { term = Half::from(value / kTermUnit); }
void set_term(float& term, float value) { term = value / kTermUnit; }

template <class Term>
bool is_exact(float value) {
  Term term;
  set_term(term, value);
  return static_cast<float>(term) * kTermUnit == value && std::isfinite(value);
}

template <size_t Bits, class Term>
void fill(const CodeBlock& from, Group<Bits, Term>& to) {
  set_term(to.scale, from.terms.scale);
  set_term(to.offset, from.terms.zero ? kZeroMark + *from.terms.zero * kZeroStep : from.terms.offset);
  constexpr size_t kLow = Group<Bits, Term>::kLowBits;
  for (size_t step = 0; step < kBlockCodes / 4; ++step) {
    uint32_t four = 0;
    std::memcpy(&four, &from.codes[4 * step], sizeof four);
    const uint32_t low = four & ((1U << kLow) - 1) * 0x01010101U;
    to.words[to.word_of(step, kLow)] |= low << to.shift_of(step, kLow);
    if constexpr (Bits > kLow)
      to.words[kLow + to.word_of(step, Bits - kLow)] |= (four ^ low) >> kLow << to.shift_of(step, Bits - kLow);
  }
}

/// `zero` is the block's own zero point, if it has no offset.
template <class Block>
void write_gguf_block(const CodeBlock& from, int zero, std::byte* bytes) {
  Block to{Half::from(from.terms.scale)};
  if constexpr (requires { to.offset; }) to.offset = Half::from(from.terms.offset);
  const auto code = [&, shift = zero - from.terms.zero.value_or(0)](size_t i) { return from.codes[i] + shift; };
  if constexpr (requires { to.nibbles; }) {
    for (size_t i = 0; i < 16; ++i) to.nibbles[i] = (code(i) & 15) | (code(i + 16) & 15) << 4;
  }
  for (size_t i = 0; i < kBlockCodes; ++i) {
    if constexpr (requires { to.fifth_bits; }) to.fifth_bits[i / 8] |= code(i) >> 4 << i % 8;
    if constexpr (requires { to.codes; }) to.codes[i] = static_cast<int8_t>(code(i));
  }
  std::memcpy(bytes, &to, sizeof to);
}

}  // namespace

bool CodeBlock::fits(Encoding encoding) const {
  if (!(std::abs(terms.scale) <= kLargestHalf && std::abs(terms.offset) <= kLargestHalf)) return false;
  const auto [least, most] = std::ranges::minmax(codes);
  if (encoding == Encoding::q4_1 || encoding == Encoding::q5_1)
    return !terms.zero && most < (encoding == Encoding::q4_1 ? 16 : 32);
  const int reach = encoding == Encoding::q4_0 ? 8 : encoding == Encoding::q5_0 ? 16 : 128;
  return terms.zero && least - *terms.zero >= -reach && most - *terms.zero < reach;
}

bool is_group_encoding(Encoding encoding) {
  return with_group_block(encoding, [](auto /*block*/) {});
}

bool is_exact_in_groups(const Terms& terms, bool is_wide) {
  const auto check = is_wide ? is_exact<float> : is_exact<Half>;
  return check(terms.scale) && (terms.zero || (check(terms.offset) && terms.offset < kZeroMark));
}

CodeBlock read_block(Encoding encoding, const std::byte* bytes) {
  CodeBlock result{};
  with_group_block(encoding, [&](auto block) {
    std::memcpy(&block, bytes, sizeof block);
    for (size_t step = 0; step < kBlockCodes / 4; ++step) {
      const uint32_t four = block.codes_at(block.words, step);
      std::memcpy(&result.codes[4 * step], &four, sizeof four);
    }
    result.terms.scale = static_cast<float>(block.scale) * kTermUnit;
    const float offset = static_cast<float>(block.offset) * kTermUnit;
    if (offset < kZeroMark) {
      result.terms.offset = offset;
    } else {
      result.terms.zero = static_cast<uint8_t>((offset - kZeroMark) / kZeroStep);
    }
  });
  return result;
}

void write_block(const CodeBlock& block, Encoding encoding, std::byte* bytes) {
  switch (encoding) {
    case Encoding::q4_0: return write_gguf_block<Q4_0>(block, 8, bytes);
    case Encoding::q4_1: return write_gguf_block<Q4_1>(block, 0, bytes);
    case Encoding::q5_0: return write_gguf_block<Q5_0>(block, 16, bytes);
    case Encoding::q5_1: return write_gguf_block<Q5_1>(block, 0, bytes);
    case Encoding::q8_0: return write_gguf_block<Q8_0>(block, 0, bytes);
    default:
      with_group_block(encoding, [&](auto group) {
        fill(block, group);
        std::memcpy(bytes, &group, sizeof group);
      });
  }
}

}  // namespace infer::packed
