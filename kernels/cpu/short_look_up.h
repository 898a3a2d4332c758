// Looking up many 16-bit numbers in a constant table of up to a few thousand, in the best way that the CPU has.
#pragma once

#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

#ifdef INFER_HAS_BYTE_PERMUTES

/// Replaces the numbers in Count vectors, two to a lane, by ValueOf them. Each is below Size.
template <size_t Size, auto ValueOf, size_t Count>
class ShortLookUp {
 public:
  INFER_INLINE explicit ShortLookUp(auto numbers_of) {
    constexpr size_t kAtOnce = 8;  // so many share each load from the table
    _Pragma("GCC unroll 32") for (size_t i = 0; i < Count; ++i) values_[i] = numbers_of(i);
    INFER_UNROLL for (size_t i = 0; i < Count; i += kAtOnce) permute_by_bytes<Size, kAtOnce>(kTable.bytes, values_ + i);
  }

  /// To be called for each vector in order.
  INFER_INLINE Words take(size_t i) const { return values_[i]; }

 private:
  static constexpr auto kTable = [] {
    struct {
      alignas(64) uint8_t bytes[2][Size];
    } table{};
    for (size_t i = 0; i < 2 * Size; ++i) table.bytes[i % 2][i / 2] = static_cast<uint8_t>(ValueOf(i / 2) >> i % 2 * 8);
    return table;
  }();

  Words values_[Count];
};

#else

/// The same by permutes of 16 bits if the table is small enough, or else by plain loads, which beat the gather
/// instructions of most CPUs.
template <size_t Size, auto ValueOf, size_t Count>
class ShortLookUp {
 public:
  INFER_INLINE explicit ShortLookUp(auto numbers_of) {
    _Pragma("GCC unroll 32") for (size_t i = 0; i < Count; ++i) numbers_[i] = numbers_of(i);
    if constexpr (!kIsPermuted) {
      asm("" : "+m"(numbers_));  // or else the compiler takes the parts out of registers
      next_ = load_values(0);
    }
  }

  INFER_INLINE Words take(size_t i) {
#ifdef INFER_HAS_PERMUTES
    if constexpr (kIsPermuted) return permute_shorts<Size>(kTable.padded + kMargin, numbers_[i]);
#endif
    const Words own = next_;
    if (i + 1 < Count) next_ = load_values(i + 1);
    return own;
  }

 private:
#ifdef INFER_HAS_PERMUTES
  static constexpr bool kIsPermuted = Size <= 1024;
#else
  static constexpr bool kIsPermuted = false;
#endif
  static constexpr size_t kMargin = 32;  // for loads that take a neighbour along
  static constexpr auto kTable = [] {
    struct {
      alignas(64) uint16_t padded[Size + 2 * kMargin];
    } table{};
    for (size_t i = 0; i < Size; ++i) table.padded[kMargin + i] = ValueOf(i);
    return table;
  }();

  INFER_INLINE Words load_values(size_t vector) const {
    const auto place = [&](size_t i) INFER_INLINED {
      return kTable.padded + kMargin + load<uint16_t>(reinterpret_cast<const std::byte*>(numbers_ + vector) + 2 * i);
    };
#ifdef INFER_HAS_BLENDED_LOADS
    if constexpr (Count <= 16) return load_blended(place);  // with more, inserting them measures faster
#endif
    EightShorts parts[kLanes / 4] = {};
    INFER_UNROLL for (size_t part = 0; part < kLanes / 4; ++part) {
      INFER_UNROLL for (size_t i = 0; i < 8; ++i) {
        parts[part][i] = *place(8 * part + i);
        parts[part] = pin(parts[part]);
      }
    }
    return joined(parts);
  }

  Words numbers_[Count];
  Words next_ = {};  ///< loaded one call early, so that the loads overlap with the arithmetic
};

#endif

}  // namespace
}  // namespace infer::cpu
