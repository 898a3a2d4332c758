// The integer dot product for instruction sets that multiply bytes into 16-bit lanes.
// Their header defines multiply_bytes, multiply_signed_bytes, multiply_pairs and pin before including this.
#pragma once

#include "kernels/cpu/isa/types.h"

namespace infer::cpu {
namespace {

INFER_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) { return sums + multiply_pairs(a, b); }

/// Sums codes times activations over a run of steps: start(), step() kRun times, then widen() or add_scaled().
template <Form F>
struct Dot {
  /// The sums of a run.
  using Run = Ints;

  /// Whole bytes overflow 16 bits at once, so they are widened at every step.
  static constexpr bool kWide = F.is_signed && F.largest == 127;

  /// The sums start at minus the zero point's share and may wrap on the way; only their end must fit.
  static constexpr size_t kRun = kWide ? F.steps() : narrow_run(F);
  static_assert(kRun == F.steps() || F.zero == 0);

  static constexpr bool kHasStart = F.zero != 0;

  /// Where a group's sums start, given the sums of its activations at places 0, 1 and at places 2, 3 of each step.
  INFER_INLINE static int32_t start(int32_t front, int32_t back) {
    return static_cast<int32_t>(static_cast<uint16_t>(-F.zero * front) | static_cast<uint32_t>(-F.zero * back) << 16);
  }

  /// What is added to each code before step() takes it.
  static constexpr int kShift = 0;

  /// Adds step `index` of the group whose activations are given.
  INFER_INLINE static Ints step(Ints sums, Words codes, const int8_t* group, size_t index) {
    const Ints activations = splat(load<int32_t>(group + 4 * index));
    if constexpr (kWide) {
      return pin(sums + multiply_pairs(multiply_signed_bytes(codes, activations), splat(0x10001)));
    } else {
      const Ints pairs = F.is_signed ? multiply_signed_bytes(codes, activations) : multiply_bytes(codes, activations);
      return pin(as<Ints>(as<Shorts>(sums) + as<Shorts>(pairs)));
    }
  }

  /// Signed byte `index` of each lane, as add_scaled() takes it.
  INFER_INLINE static Ints group_scale(Words bytes, size_t index) {
    return kWide ? byte_at(bytes, index) : byte_as_pair(bytes, index);
  }

  INFER_INLINE static Ints widen(Ints sums) { return kWide ? sums : multiply_pairs(sums, splat(0x10001)); }
  INFER_INLINE static Ints add_scaled(Ints total, Ints sums, Ints scale) {
    return total + (kWide ? sums * scale : multiply_pairs(sums, scale));
  }
};

}  // namespace
}  // namespace infer::cpu
