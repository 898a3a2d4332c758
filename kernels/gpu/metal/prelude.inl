// What comes before a kernel that is written for Metal, so that it can use the portable files. As on CUDA, a kernel is
// a struct. prelude.glsl says what the names mean. The driver puts Metal's own header first.
#define INFER_METAL
#include "kernels/gpu/parameters.h"

constant uint A [[function_constant(0)]];
constant uint B [[function_constant(1)]];
CONSTANT uint LANES = 32;
CONSTANT bool IN_PLACE = true;

#define vec2 float2
#define vec4 float4
#define uvec2 uint2
#define uvec4 uint4
#define WORDS(address) reinterpret_cast<device uint*>(address)
#define FLOATS(address) reinterpret_cast<device float*>(address)
#define PAIRS(address) reinterpret_cast<device uint2*>(address)
#define ADDRESSES(address) reinterpret_cast<device Address*>(address)
#define QUADS(address) reinterpret_cast<device uint4*>(address)
#define STREAMED(place) (place)
#define LOAD_SHORT(address, number) uint(reinterpret_cast<device ushort*>(address)[number])
#define FN inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#define subgroupShuffleXor simd_shuffle_xor
#define roundEven rint
#define bitCount popcount

#define KERNEL(name, Given) \
  struct name {             \
    constant Given& p;      \
    uint THREAD;            \
    uint3 WORKGROUP;        \
    threadgroup uint4* shared;
/// A workgroup has so many pieces of 16 bytes at `shared`.
#define END_KERNEL(name, Given, pieces)                                                               \
  }                                                                                                   \
  ;                                                                                                   \
  kernel void main0(constant Given& given [[buffer(0)]], uint number [[thread_index_in_threadgroup]], \
                    uint3 workgroup [[threadgroup_position_in_grid]]) {                               \
    threadgroup uint4 memory[pieces];                                                                 \
    name own = {given, number, workgroup, memory};                                                    \
    own.run();                                                                                        \
  }

FN void await_input() {}
FN void admit_next() {}
FN void barrier() { threadgroup_barrier(mem_flags::mem_threadgroup); }
FN void team_barrier() { simdgroup_barrier(mem_flags::mem_threadgroup); }

FN float uintBitsToFloat(uint bits) { return as_type<float>(bits); }
FN vec4 uintBitsToFloat(uvec4 bits) { return as_type<vec4>(bits); }
FN uint floatBitsToUint(float x) { return as_type<uint>(x); }
FN uvec4 floatBitsToUint(vec4 v) { return as_type<uvec4>(v); }
FN vec2 unpackHalf2x16(uint word) { return vec2(as_type<half2>(word)); }
FN uint packHalf2x16(vec2 v) { return as_type<uint>(half2(v)); }

FN uint multiply_add_halves(uint a, uint b, uint c) {
  return as_type<uint>(fma(as_type<half2>(a), as_type<half2>(b), as_type<half2>(c)));
}

FN uint lifted_bytes(uint word, uint i) {
  const uchar4 bytes = as_type<uchar4>(word);
  return as_type<uint>(ushort2(bytes[2 * i], bytes[2 * i + 1])) | 0x64006400u;
}

FN int add_byte_products(uint a, uint b, int sum) {
  const int4 products = int4(as_type<char4>(a)) * int4(as_type<char4>(b));
  return sum + products.x + products.y + products.z + products.w;
}

FN uint look_up(uvec4 table, uint numbers) {
  uchar4 bytes = as_type<uchar4>(numbers);
  UNROLL for (uint i = 0; i < 4; ++i) bytes[i] = uchar(table[bytes[i] / 4] >> bytes[i] % 4 * 8);
  return as_type<uint>(bytes);
}

#include "kernels/gpu/common.inl"
