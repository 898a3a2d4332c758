// AVX-512 with VNNI.
#pragma once

#include "kernels/cpu/isa/avx512_vectors.h"

namespace infer::cpu {
namespace {

#define INFER_HAS_AMX_PRODUCTS
constexpr size_t kStreamTokens = 4;
constexpr size_t kIntegerTileTokens = 6;

INFER_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  return as<Ints>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
}

INFER_INLINE Ints add_byte_products(Ints sums, Words codes, Ints activations) {
  return as<Ints>(_mm512_dpbusd_epi32(raw(sums), raw(codes), raw(activations)));
}

}  // namespace
}  // namespace infer::cpu

#include "kernels/cpu/isa/vnni_dot.h"
