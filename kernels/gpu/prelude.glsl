// What comes before a kernel in a Vulkan shader. The kernels may use what this defines, and the part of GLSL that
// cuda/vectors.h repeats.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_shuffle : require
#ifdef INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef COOPERATIVE
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

#include "parameters.h"

layout(constant_id = 0) const uint A = 0;
layout(constant_id = 1) const uint B = 0;
/// Threads that shuffle among themselves: a power of two from 4 up to the subgroup's size.
layout(constant_id = 2) const uint LANES = 32;
/// Weights are read as their file has them.
layout(constant_id = 3) const bool IN_PLACE = false;

/// Otherwise, a kernel must fit AMD's registers too.
const bool HAS_MANY_REGISTERS = false;

#define POINTER(name, type, bytes) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) buffer name { type at[]; }
POINTER(Words, uint, 4);
POINTER(Floats, float, 4);
POINTER(Pairs, uvec2, 8);
POINTER(Addresses, uint64_t, 8);
POINTER(Quads, uvec4, 16);
#define WORDS(address) Words(address).at
#define FLOATS(address) Floats(address).at
#define PAIRS(address) Pairs(address).at
#define ADDRESSES(address) Addresses(address).at
#define QUADS(address) Quads(address).at
/// A load of something that is read once.
#define STREAMED(place) (place)
#define LOAD_SHORT(address, number) (WORDS(address)[(number) / 2] >> (number) % 2 * 16 & 0xffff)

#define KERNEL(name, Parameters, threads)                      \
  layout(local_size_x = threads) in;                           \
  layout(std140, binding = 0) uniform Given { Parameters p; }; \
  const uint THREADS = threads;
#define END_KERNEL
#define FN
#define SHARED shared
#define UNROLL [[unroll]]
#define THREAD gl_LocalInvocationIndex
#define WORKGROUP gl_WorkGroupID
#define WORKGROUPS gl_NumWorkGroups

/// Kernels may overlap. Every thread calls this before it touches what the kernel before it reads or writes.
void await_input() {}
/// Lets the next kernel start, as await_input() does too.
void admit_next() {}

/// sum + the products of four signed bytes.
#ifdef INTEGER_DOT
// OpSDot, spelled out for compilers that lack GL_EXT_integer_dot_product.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);
int add_byte_products(uint a, uint b, int sum) { return sum + signed_dot(a, b, 0); }
#else
int add_byte_products(uint a, uint b, int sum) {
  UNROLL for (int i = 0; i < 32; i += 8) sum += bitfieldExtract(int(a), i, 8) * bitfieldExtract(int(b), i, 8);
  return sum;
}
#endif

/// Replaces each byte, a number below 16, by that byte of the table.
uint look_up(uvec4 table, uint numbers) {
  uint found = 0;
  UNROLL for (uint i = 0; i < 32; i += 8) {
    const uint n = numbers >> i;
    const uvec2 pair = (n & 8) == 0 ? table.xy : table.zw;
    found |= (((n & 4) == 0 ? pair.x : pair.y) >> (n & 3) * 8 & 255) << i;
  }
  return found;
}

#ifdef COOPERATIVE
// The device's product adds M by K numbers times K by N to its sums.
layout(constant_id = 5) const uint M = 16;
layout(constant_id = 6) const uint N = 16;
layout(constant_id = 7) const uint K = 16;
#define Rows coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Columns coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
const int kByRow = gl_CooperativeMatrixLayoutRowMajor, kByColumn = gl_CooperativeMatrixLayoutColumnMajor;

/// a * b + c for two halves each.
uint multiply_add_halves(uint a, uint b, uint c) {
  return packFloat2x16(fma(unpackFloat2x16(a), unpackFloat2x16(b), unpackFloat2x16(c)));
}
/// Bytes 2 i and 2 i + 1 as halves, each plus 1024.
uint lifted_bytes(uint word, uint i) { return word >> 16 * i & 0xffu | word >> 16 * i << 8 & 0xff0000u | 0x64006400u; }
#endif

/// GLSL leaves the rounding open, and some drivers cut off the last bits.
uint pack_nearest_halves(vec2 v) {
  const uvec2 bits = floatBitsToUint(v);
  const vec2 rounded = uintBitsToFloat(bits + 0xfffu + (bits >> 13 & 1u) & ~0x1fffu);
  return packHalf2x16(mix(v, rounded, greaterThan(abs(v), vec2(1.0 / 16384))));  // not NaN, and not subnormal
}
#define packHalf2x16 pack_nearest_halves

#include "common.inl"
#ifndef COOPERATIVE  // unused shared memory would count towards their limit
#include "workgroup.inl"
#endif
