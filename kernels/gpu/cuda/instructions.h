// All that the kernels take from an NVIDIA GPU. The tests have a header with the same names for the host.
#pragma once

#include <cuda_fp16.h>

#define FN __device__ __forceinline__
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define THREAD threadIdx.x
#define WORKGROUP blockIdx
#define WORKGROUPS gridDim
#define INFER_HAS_TENSOR_KERNELS (__CUDA_ARCH__ >= 800)

#include "kernels/gpu/cuda/vectors.h"

namespace infer::gpu {

template <class T>
FN T* pointer(Address address) {
  T* const result = reinterpret_cast<T*>(address);
  __builtin_assume(__isGlobal(result));
  return result;
}

/// The shared memory whose size the launch gives.
FN uvec4* launch_memory() {
  extern __shared__ uvec4 pieces[];
  return pieces;
}

FN uint16_t streamed(const uint16_t& place) { return __ldcs(&place); }
FN uint streamed(const uint& place) { return __ldcs(&place); }
FN uvec2 streamed(const uvec2& place) { return same_bits<uvec2>(__ldcs(reinterpret_cast<const uint2*>(&place))); }
FN uvec4 streamed(const uvec4& place) { return same_bits<uvec4>(__ldcs(reinterpret_cast<const uint4*>(&place))); }

/// From Hopper on, the next kernel starts here, and this one waits for the one before.
FN void await_input() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

FN void barrier() { __syncthreads(); }
FN uint shuffle_word(uint word, uint mask) { return __shfl_xor_sync(~0U, word, mask); }
FN int bitCount(uint word) { return __popc(word); }
FN int add_byte_products(uint a, uint b, int sum) { return __dp4a(static_cast<int>(a), static_cast<int>(b), sum); }
/// Each of the selector's four low nibbles, which are below 8, names a byte of the two words.
FN uint pick_bytes(uint low, uint high, uint selector) { return __byte_perm(low, high, selector); }

FN vec2 unpackHalf2x16(uint word) { return same_bits<vec2>(__half22float2(same_bits<__half2_raw>(word))); }
FN uint packHalf2x16(vec2 v) { return same_bits<uint>(__half2_raw(__floats2half2_rn(v.x, v.y))); }

/// a * b + c for two halves each.
FN uint multiply_add_halves(uint a, uint b, uint c) {
  uint result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

#if INFER_HAS_TENSOR_KERNELS
/// A warp's sums (16 by 8) += a (16 by 16) * b (16 by 8). With g = lane / 4 and t = lane % 4, a lane holds:
///   of a, columns 2 t and 2 t + 1 of rows g and g + 8, and then the same eight columns on;
///   of b, rows 2 t and 2 t + 1 of column g, and then the same eight rows on;
///   of the sums, columns 2 t and 2 t + 1 of row g, and then of row g + 8.
FN void multiply_tiles(uvec4 a, uvec2 b, vec4& sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/// Into shared memory, some time before the wait for its batch ends.
FN void copy_later(uvec4* to, const uvec4* from) {
  const auto place = static_cast<uint>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
}
FN void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Left>
FN void await_batches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}
#endif

}  // namespace infer::gpu
