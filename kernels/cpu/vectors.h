// The vector operations of the instruction set being compiled, and what follows from them.
#pragma once

#include <utility>

#include INFER_ISA_HEADER

namespace infer::cpu {
namespace {

constexpr float kInfinity = __builtin_inff();

/// Lane i gets lane i ^ Distance.
template <size_t Distance, class Vector>
INFER_INLINE Vector swap_lanes(Vector values) {
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) INFER_INLINED {
    return shuffle<(Lane ^ Distance)...>(values, values);
  }
  (std::make_index_sequence<kLanes>());
}

/// Combines all lanes in a fixed order.
template <size_t Distance = kLanes / 2, class Vector>
INFER_INLINE auto fold(Vector values, auto combine) {
  if constexpr (Distance == 0) {
    return values[0];
  } else {
    return fold<Distance / 2>(combine(values, swap_lanes<Distance>(values)), combine);
  }
}

template <class Vector>
INFER_INLINE auto sum_of(Vector values) {
  return fold(values, [](Vector a, Vector b) INFER_INLINED { return a + b; });
}

template <class Vector>
INFER_INLINE auto largest_of(Vector values) {
  return fold(values, [](Vector a, Vector b) INFER_INLINED { return larger(a, b); });
}

struct Scaling {
  float scale, inverse;
};

/// Brings a multiple of kLanes values within ±`largest`. A NaN among them reaches the scale.
INFER_INLINE Scaling scale_to_peak(const float* values, size_t count, float largest) {
  Ints magnitudes{};  // compared as integers, NaN is the largest
  for (size_t i = 0; i < count; i += kLanes) magnitudes = larger(magnitudes, load<Ints>(values + i) & INT32_MAX);
  const auto peak = as<float>(largest_of(magnitudes));
  return {peak / largest, peak > 1e-34F ? largest / peak : 0};
}

/// Numbers are broadcast from runs of a multiple of this many.
#ifdef INFER_HAS_LANE_OPERANDS
constexpr size_t kBroadcastRun = kLanes;
INFER_INLINE Floats broadcast(const float* run, size_t i) {
  return splat(pin(load<Floats>(run + i - i % kLanes))[i % kLanes]);
}
#else
constexpr size_t kBroadcastRun = 1;
INFER_INLINE Floats broadcast(const float* run, size_t i) { return splat(run[i]); }
#endif

INFER_INLINE Ints lane_numbers() {
  Ints numbers{};
  INFER_UNROLL for (size_t i = 0; i < kLanes; ++i) numbers[i] = static_cast<int32_t>(i);
  return numbers;
}

/// Up to kLanes floats; the other lanes are zero.
INFER_INLINE Floats load_some(const float* from, size_t count) {
  if (count >= kLanes) return load<Floats>(from);
  Floats values{};
  __builtin_memcpy(&values, from, count * sizeof(float));
  return values;
}

INFER_INLINE void store_some(float* to, Floats values, size_t count) {
  if (count >= kLanes) return store(to, values);
  const Floats copy = values;  // so that the usual path keeps `values` in a register
  __builtin_memcpy(to, &copy, count * sizeof(float));
}

/// e^x for x <= 0, within 2 units in the last place; exactly 0 below -87, and NaN for NaN.
INFER_INLINE Floats exp_of_negative(Floats x) {
  // x = n ln 2 + r. ln 2 is split so that n times its first part is exact.
  const Ints n = round_to_ints(x * 1.44269504F);
  const Floats r =
      multiply_add(to_floats(n), splat(2.12194440e-4F), multiply_add(to_floats(n), splat(-0.693359375F), x));
  Floats series = splat(1.0F / 5040);
  constexpr float kTerms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  INFER_UNROLL for (const float term : kTerms) series = multiply_add(series, r, splat(term));
  return x < -87.0F ? Floats{} : series * as<Floats>((as<Words>(n) + 127) << 23);
}

INFER_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp_of_negative(as<Floats>(as<Words>(x) | 0x80000000));
  return (x < 0 ? small : splat(1.0F)) / (1 + small);
}

INFER_INLINE Floats tanh(Floats x) {
  const Floats small = exp_of_negative(as<Floats>(as<Words>(x + x) | 0x80000000));
  return (x < 0 ? small - 1 : 1 - small) / (1 + small);
}

/// Calls `work` with a count from 1 to Most as a template argument.
template <size_t Most>
INFER_INLINE void with_count(size_t count, auto work) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, work);
  }
  work.template operator()<Most>();
}

/// The fewest tiles of at most `most` items. They are as equal as can be, since a small one leaves the multipliers
/// waiting.
class Tiles {
 public:
  INFER_INLINE Tiles(size_t items, size_t most)
      : count((items + most - 1) / most), least_(items / count), larger_(items % count) {}

  /// Calls work(first item, size) for each.
  INFER_INLINE void each(auto work) const {
    for (size_t tile = 0, first = 0; tile < count; ++tile) {
      const size_t size = tile < larger_ ? least_ + 1 : least_;
      work(first, size);
      first += size;
    }
  }

  const size_t count;

 private:
  size_t least_, larger_;
};

}  // namespace
}  // namespace infer::cpu
