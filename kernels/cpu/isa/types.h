// The vector types of the instruction set being compiled, whose header sets INFER_VECTOR_BYTES first.
// Like all the loops, they have internal linkage: code for one instruction set must never stand in for another's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/blocks/half.h"

#define INFER_ROLLED _Pragma("GCC unroll 1")
#ifdef INFER_PLAIN_LOOPS  // for sanitizers and emulated instructions, where unrolled code takes minutes to compile
#define INFER_UNROLL
#define INFER_INLINED
#undef INFER_INLINE
#define INFER_INLINE inline
#else
#define INFER_UNROLL _Pragma("GCC unroll 16")
#define INFER_INLINED __attribute__((always_inline))  // for a lambda
#endif

namespace infer::cpu {
namespace {

constexpr size_t kLanes = INFER_VECTOR_BYTES / 4;

using Floats [[gnu::vector_size(INFER_VECTOR_BYTES)]] = float;
using Ints [[gnu::vector_size(INFER_VECTOR_BYTES)]] = int32_t;
using Words [[gnu::vector_size(INFER_VECTOR_BYTES)]] = uint32_t;
using Shorts [[gnu::vector_size(INFER_VECTOR_BYTES)]] = uint16_t;
using SignedShorts [[gnu::vector_size(INFER_VECTOR_BYTES)]] = int16_t;
using EightShorts [[gnu::vector_size(16)]] = uint16_t;
using Bytes [[gnu::vector_size(INFER_VECTOR_BYTES)]] = uint8_t;

template <class To, class From>
INFER_INLINE To as(From bits) {
  return __builtin_bit_cast(To, bits);
}

template <class T>
INFER_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
INFER_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// The address may be any. On x86, GCC is kept from gathering these at the start of a loop.
INFER_INLINE void prefetch(uintptr_t address) {
  const auto* line = reinterpret_cast<const char*>(address);  // NOLINT(performance-no-int-to-ptr)
#if defined(__x86_64__) && !defined(__clang__)
  asm volatile("prefetcht0 %a0" : : "p"(line));
#else
  __builtin_prefetch(line);
#endif
}

/// GCC repeats the code of a loop with two turns, even against INFER_ROLLED, unless it loses track of the counter.
INFER_INLINE void keep_rolled(size_t& counter) { asm("" : "+r"(counter)); }

INFER_INLINE Floats splat(float value) { return value - Floats{}; }
INFER_INLINE Ints splat(int32_t value) { return value - Ints{}; }
INFER_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

/// The lanes of `a` and then `b` that the numbers name.
template <int... Lane, class Vector>
INFER_INLINE Vector shuffle(Vector a, Vector b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, Lane...);
#else  // GCC 11
  return __builtin_shuffle(a, b, decltype(a == b){Lane...});
#endif
}

template <class T>
INFER_INLINE constexpr T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
INFER_INLINE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

/// Consecutive 32-bit words of several rows: lane r of each vector comes from row r.
template <size_t Count>
struct RowWords {
  Words at[Count];
};

/// How an encoding's blocks enter the integer product. With q a code, and s and m signed bytes of q's group,
///   weight = scale * s * (q - zero) + offset * m.
/// In a block of one group, s and m are 1.
struct Form {
  size_t block;  ///< weights; activations are rounded to 8 bits with one scale for as many
  size_t group;
  int largest;  ///< code; the smallest is 0, unless they are signed
  int zero;
  bool offsets;
  bool is_signed;     ///< the codes are signed bytes, with no zero point
  bool float_scales;  ///< s is a float
  bool interleaved;   ///< a step has a pair of weights from each half of sixteen: 0, 1, 8, 9, then 2, 3, 10, 11

  constexpr size_t groups() const { return block / group; }
  /// A step is four weights of each row.
  constexpr size_t steps() const { return group / 4; }
};

/// How many steps can be summed in 16 bits, at two products a step.
constexpr size_t narrow_run(Form form) {
  size_t run = form.steps();
  while (run * 2 * 127 * larger(form.zero, form.largest - form.zero) > INT16_MAX) run /= 2;
  return run;
}

/// Signed byte `index` of each lane.
INFER_INLINE Ints byte_at(Words bytes, size_t index) { return as<Ints>(bytes << (24 - 8 * index)) >> 24; }

/// The part of a Dot (see narrow_dot.h) that is the same wherever bytes are multiplied straight into 32-bit lanes.
template <Form F>
struct WideSums {
  using Run = Ints;
  static constexpr size_t kRun = F.steps();

  INFER_INLINE static Ints group_scale(Words bytes, size_t index) { return byte_at(bytes, index); }
  INFER_INLINE static Ints widen(Ints sums) { return sums; }
  INFER_INLINE static Ints add_scaled(Ints total, Ints sums, Ints scale) { return total + sums * scale; }
};

}  // namespace
}  // namespace infer::cpu
