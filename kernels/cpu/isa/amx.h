// Intel's tile instructions. They are assembly because they need no compiler flag that way, and because GCC's
// intrinsics do not say that they touch memory.
#pragma once

#include "kernels/cpu/vectors.h"

namespace infer::cpu::amx {
namespace {

/// A tile has up to this many rows of 64 bytes.
constexpr size_t kRows = 16;

struct alignas(64) Shapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};

/// What the left and the right tile of a product hold.
enum class Factors { signed_bytes, signed_and_unsigned_bytes, bfloats };

}  // namespace
}  // namespace infer::cpu::amx

#ifdef INFER_AMX_STAND_IN
#include INFER_AMX_STAND_IN
#else

namespace infer::cpu::amx {
namespace {

INFER_INLINE void configure(const Shapes& shapes) { asm volatile("ldtilecfg %0" : : "m"(shapes)); }

INFER_INLINE void release() { asm volatile("tilerelease"); }

template <int Tile>
INFER_INLINE void zero() {
  asm volatile("tilezero %%tmm%c0" : : "n"(Tile));
}

template <int Tile>
INFER_INLINE void load(const void* from, size_t stride) {
  asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "n"(Tile), "r"(from), "r"(stride) : "memory");
}

template <int Tile>
INFER_INLINE void store(void* to, size_t stride) {
  asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "n"(Tile), "r"(to), "r"(stride) : "memory");
}

/// Sums[m][n] += the sum over k of Left[m][k] . Right[k][n], where each element has 32 bits.
template <Factors F, int Sums, int Left, int Right>
INFER_INLINE void add_products() {
  if constexpr (F == Factors::signed_bytes) {  // NOLINT(bugprone-branch-clone): it does not read the assembly
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(Sums), "n"(Left), "n"(Right));
  } else if constexpr (F == Factors::signed_and_unsigned_bytes) {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(Sums), "n"(Left), "n"(Right));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(Sums), "n"(Left), "n"(Right));
  }
}

}  // namespace
}  // namespace infer::cpu::amx

#endif
