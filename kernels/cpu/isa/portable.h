// Vector operations in the compiler's own vector types, for any CPU. Every instruction set supplies these,
// those of four_lanes.h, and a Dot as in narrow_dot.h.
#pragma once

#include "kernels/cpu/isa/four_lanes.h"

namespace infer::cpu {
namespace {

constexpr size_t kRegisters = 16;
/// Up to this many tokens multiply quantized weights straight from the file; more go through an unpacked panel.
constexpr size_t kStreamTokens = 1;
/// How many pairs of vectors the integer product and the float product keep as sums in registers.
constexpr size_t kIntegerTileTokens = 2;
constexpr size_t kFloatTileRows = 4;

/// a * b + c, rounded once or twice.
INFER_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

/// To nearest, ties to even, for magnitudes below 2^22.
INFER_INLINE Ints round_to_ints(Floats values) {
  constexpr float kUnitSpaced = 0x1.8p23F;
  return as<Ints>(as<Words>(values + kUnitSpaced) - as<uint32_t>(kUnitSpaced));
}

/// The low (0) or high (1) half-precision number of each lane.
INFER_INLINE Floats half_at(Words pairs, size_t index) {
  const Words half = index == 0 ? pairs << 16 : pairs & 0xffff0000;
  const Words shifted = (half & 0x7fffffff) >> 3;
  const auto special = as<Words>(as<Ints>(shifted) >= 0x0f800000) & 0x7f800000;
  return as<Floats>((half & 0x80000000) | special | as<Words>(as<Floats>(shifted) * 0x1p112F));
}

INFER_INLINE Floats load_halves(const void* from) {
  using Halves [[gnu::vector_size(2 * kLanes)]] = uint16_t;
  return half_at(__builtin_convertvector(load<Halves>(from), Words), 0);
}

INFER_INLINE void store_halves(void* to, Floats values) {
  for (size_t i = 0; i < kLanes; ++i) store(static_cast<Half*>(to) + i, Half::from(values[i]));
}

INFER_INLINE Ints load_signed_bytes(const int8_t* from) { return Ints{from[0], from[1], from[2], from[3]}; }

/// Replaces each byte, which is below 16.
INFER_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  auto bytes = as<Bytes>(indices);
  INFER_ROLLED for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = table[bytes[i]];
  return as<Words>(bytes);
}

/// By the lowest four bits of each lane.
INFER_INLINE Floats look_up_floats(const float (&table)[16], Words indices) {
  return Floats{table[indices[0] & 15], table[indices[1] & 15], table[indices[2] & 15], table[indices[3] & 15]};
}

// The rest serves narrow_dot.h.

/// In each lane, the dot product of two pairs of signed 16-bit numbers.
INFER_INLINE Ints multiply_pairs(Ints a, Ints b) {
  const auto low = [](Ints pairs) INFER_INLINED { return as<Ints>(as<Words>(pairs) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
}

/// The even (0) or odd (1) bytes, with their signs.
INFER_INLINE Shorts widen_bytes(auto bytes, size_t parity) {
  return as<Shorts>(as<SignedShorts>(parity == 0 ? as<Shorts>(bytes) << 8 : as<Shorts>(bytes)) >> 8);
}

/// In each 16 bits, the dot product of two pairs of signed bytes. No activation is -128.
INFER_INLINE Ints multiply_signed_bytes(Words codes, Ints activations) {
  return as<Ints>(widen_bytes(codes, 0) * widen_bytes(activations, 0) +
                  widen_bytes(codes, 1) * widen_bytes(activations, 1));
}

/// The same for codes from 0 to 127.
INFER_INLINE Ints multiply_bytes(Words codes, Ints activations) { return multiply_signed_bytes(codes, activations); }

/// Signed byte `index` of each lane, in both its halves.
INFER_INLINE Ints byte_as_pair(Words bytes, size_t index) {
  const Words high = as<Words>(as<Ints>(bytes << (24 - 8 * index)) >> 8) & 0xffff0000;
  return as<Ints>(high | high >> 16);
}

/// Keeps a running sum in its register, where the compiler would reorder the additions and spill.
INFER_INLINE auto pin(auto sums) { return sums; }

}  // namespace
}  // namespace infer::cpu

#include "kernels/cpu/isa/narrow_dot.h"
