// kernels/gpu/cuda/instructions.h for the host, after NVIDIA's description of each instruction.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/blocks/half.h"
#include "tests/gpu/stand_in/workgroup.h"

#define FN inline
#define SHARED static
#define UNROLL
#define THREAD stand_in::current->number
#define WORKGROUP stand_in::current->workgroup
#define WORKGROUPS stand_in::current->workgroups
#define INFER_HAS_TENSOR_KERNELS 1

#include "kernels/gpu/cuda/vectors.h"

namespace infer::gpu {

template <class T>
T* pointer(Address address) {
  if (address % alignof(T) != 0) stand_in::fail("an address is not aligned");
  return std::bit_cast<T*>(address);
}

FN uvec4* launch_memory() { return static_cast<uvec4*>(stand_in::current->launch_memory); }
FN auto streamed(const auto& place) { return place; }
FN void admit_next() {}
FN void await_input() { stand_in::current->has_waited = true; }
FN void barrier() { stand_in::await_workgroup(); }
FN uint shuffle_word(uint word, uint mask) { return stand_in::exchange({word})[THREAD % 32 ^ mask][0]; }
FN uint atomicAdd(uint& place, uint more) { return (place += more) - more; }
FN int bitCount(uint word) { return std::popcount(word); }

FN int add_byte_products(uint a, uint b, int sum) {
  stand_in::multiply_adds += 4;
  for (int i = 0; i < 32; i += 8) sum += static_cast<int8_t>(a >> i) * static_cast<int8_t>(b >> i);
  return sum;
}

FN uint pick_bytes(uint low, uint high, uint selector) {
  uint result = 0;
  for (int i = 0; i < 4; ++i) result |= ((uint64_t{high} << 32 | low) >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

FN vec2 unpackHalf2x16(uint word) {
  return {static_cast<float>(Half{static_cast<uint16_t>(word)}),
          static_cast<float>(Half{static_cast<uint16_t>(word >> 16)})};
}

FN uint packHalf2x16(vec2 v) { return Half::from(v.x).bits | uint{Half::from(v.y).bits} << 16; }

FN uint multiply_add_halves(uint a, uint b, uint c) {
  const vec2 x = unpackHalf2x16(a), y = unpackHalf2x16(b), z = unpackHalf2x16(c);
  return packHalf2x16({x.x * y.x + z.x, x.y * y.y + z.y});
}

}  // namespace infer::gpu

#include "tests/gpu/stand_in/cuda/tensor_instructions.h"
