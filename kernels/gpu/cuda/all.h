// Every kernel as C++, after a header of instructions. A kernel is a struct, so that its functions see its parameters
// and variant as GLSL sees globals. prelude.glsl says what the names mean.
#pragma once

#include "kernels/gpu/list.h"

#define WORDS(address) pointer<uint>(address)
#define FLOATS(address) pointer<float>(address)
#define PAIRS(address) pointer<uvec2>(address)
#define ADDRESSES(address) pointer<Address>(address)
#define QUADS(address) pointer<uvec4>(address)
#define STREAMED(place) streamed(place)
#define LOAD_SHORT(address, number) streamed(pointer<uint16_t>(address)[number])

#define KERNEL(name, Given, threads)         \
  template <uint A, uint B>                  \
  struct name {                              \
    using Parameters = Given;                \
    static constexpr uint THREADS = threads; \
    const Given& p;
#define END_KERNEL \
  }                \
  ;

namespace infer::gpu {

constexpr uint LANES = 32;
constexpr bool IN_PLACE = false;
constexpr bool HAS_MANY_REGISTERS = true;

FN uint subgroupShuffleXor(uint v, uint mask) { return shuffle_word(v, mask); }
FN int subgroupShuffleXor(int v, uint mask) { return static_cast<int>(shuffle_word(static_cast<uint>(v), mask)); }
FN float subgroupShuffleXor(float v, uint mask) { return uintBitsToFloat(shuffle_word(floatBitsToUint(v), mask)); }
FN vec4 subgroupShuffleXor(vec4 v, uint mask) {
  UNROLL for (uint i = 0; i < 4; ++i) v[i] = subgroupShuffleXor(v[i], mask);
  return v;
}

FN uint look_up(uvec4 table, uint numbers) {
  const uint nibbles = pick_bytes(numbers | numbers >> 4, 0, 0x4420);
  const uint low = pick_bytes(table.x, table.y, nibbles & 0x7777);
  const uint high = pick_bytes(table.z, table.w, nibbles & 0x7777);
  return pick_bytes(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
}

FN uint lifted_bytes(uint word, uint i) { return pick_bytes(word, 0x64, i == 0 ? 0x4140 : 0x4342); }

// clang-format off
#include "kernels/gpu/common.inl"
#include "kernels/gpu/workgroup.inl"
#include "kernels/gpu/attend.inl"
#include "kernels/gpu/attend_rows.inl"
#include "kernels/gpu/blend.inl"
#include "kernels/gpu/choose.inl"
#include "kernels/gpu/combine.inl"
#include "kernels/gpu/convolve.inl"
#include "kernels/gpu/copy.inl"
#include "kernels/gpu/dot_streams.inl"
#include "kernels/gpu/embed.inl"
#include "kernels/gpu/enqueue.inl"
#include "kernels/gpu/experts.inl"
#include "kernels/gpu/gather.inl"
#include "kernels/gpu/index_scores.inl"
#include "kernels/gpu/index_top.inl"
#include "kernels/gpu/keep_rows.inl"
#include "kernels/gpu/linear.inl"
#include "kernels/gpu/merge.inl"
#include "kernels/gpu/mix_streams.inl"
#include "kernels/gpu/pick.inl"
#include "kernels/gpu/pool.inl"
#include "kernels/gpu/prepare.inl"
#include "kernels/gpu/repack.inl"
#include "kernels/gpu/round_rows.inl"
#include "kernels/gpu/softmax.inl"
#include "kernels/gpu/store.inl"
#include "kernels/gpu/stream.inl"
#include "kernels/gpu/tile.inl"
#include "kernels/gpu/top_k.inl"
#if INFER_HAS_TENSOR_KERNELS
#include "kernels/gpu/cuda/staging.inl"
#include "kernels/gpu/cuda/flash.inl"
#include "kernels/gpu/cuda/tensor_product.inl"
#endif
// clang-format on

}  // namespace infer::gpu
