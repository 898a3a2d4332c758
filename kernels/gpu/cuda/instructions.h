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
  extern __shared__ __align__(1024) uvec4 pieces[];
  return pieces;
}

FN uint16_t streamed(const uint16_t& place) { return __ldcs(&place); }
FN uint streamed(const uint& place) { return __ldcs(&place); }
FN uvec2 streamed(const uvec2& place) { return same_bits<uvec2>(__ldcs(reinterpret_cast<const uint2*>(&place))); }
FN uvec4 streamed(const uvec4& place) { return same_bits<uvec4>(__ldcs(reinterpret_cast<const uint4*>(&place))); }

// Kernels overlap from Hopper on.
FN void admit_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// It waits first, so that the next kernel can rely on all before this one.
FN void await_input() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  admit_next();
}

FN void barrier() { __syncthreads(); }
FN uint shuffle_word(uint word, uint mask) { return __shfl_xor_sync(~0U, word, mask); }
FN uint atomicAdd(uint& place, uint more) { return ::atomicAdd(&place, more); }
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

}  // namespace infer::gpu

#if INFER_HAS_TENSOR_KERNELS
#include "kernels/gpu/cuda/tensor_instructions.h"
#endif
