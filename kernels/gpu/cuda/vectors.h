// The vectors and functions of GLSL that the portable kernels use, in C++. FN is defined before this.
#pragma once

#include "kernels/gpu/parameters.h"

namespace infer::gpu {

template <class T>
struct alignas(8) Two {
  T x, y;

  Two() = default;
  FN explicit Two(T both) : x(both), y(both) {}
  FN Two(T first, T second) : x(first), y(second) {}
};

template <class T>
struct alignas(16) Four {
  T x, y, z, w;

  Four() = default;
  FN explicit Four(T all) : x(all), y(all), z(all), w(all) {}
  FN Four(T first, T second, T third, T fourth) : x(first), y(second), z(third), w(fourth) {}
  FN Four(Two<T> low, Two<T> high) : x(low.x), y(low.y), z(high.x), w(high.y) {}

  // It stays in registers only if the number is a constant after unrolling.
  FN T& operator[](uint i) { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
  FN T operator[](uint i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
};

using vec2 = Two<float>;
using vec4 = Four<float>;
using uvec2 = Two<uint>;
using uvec4 = Four<uint>;

FN vec4 operator+(vec4 a, vec4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
FN vec4 operator-(vec4 a, vec4 b) { return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w}; }
FN vec4 operator*(vec4 a, vec4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
FN vec4 operator*(vec4 a, float b) { return a * vec4(b); }
FN void operator+=(vec4& a, vec4 b) { a = a + b; }

FN uint min(uint a, uint b) { return a < b ? a : b; }
FN uint max(uint a, uint b) { return a > b ? a : b; }
FN float min(float a, float b) { return fminf(a, b); }
FN float max(float a, float b) { return fmaxf(a, b); }
FN vec4 max(vec4 a, vec4 b) { return {max(a.x, b.x), max(a.y, b.y), max(a.z, b.z), max(a.w, b.w)}; }
FN float fma(float a, float b, float c) { return fmaf(a, b, c); }
FN vec4 fma(vec4 a, vec4 b, vec4 c) {
  return {fma(a.x, b.x, c.x), fma(a.y, b.y, c.y), fma(a.z, b.z, c.z), fma(a.w, b.w, c.w)};
}
FN float abs(float x) { return fabsf(x); }
FN float sqrt(float x) { return sqrtf(x); }
FN float exp(float x) { return expf(x); }
FN float log(float x) { return logf(x); }
FN float roundEven(float x) { return rintf(x); }

template <class To, class From>
FN To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

FN float uintBitsToFloat(uint bits) { return same_bits<float>(bits); }
FN uint floatBitsToUint(float x) { return same_bits<uint>(x); }
FN vec4 uintBitsToFloat(uvec4 v) {
  return {uintBitsToFloat(v.x), uintBitsToFloat(v.y), uintBitsToFloat(v.z), uintBitsToFloat(v.w)};
}
FN uvec4 floatBitsToUint(vec4 v) {
  return {floatBitsToUint(v.x), floatBitsToUint(v.y), floatBitsToUint(v.z), floatBitsToUint(v.w)};
}

}  // namespace infer::gpu
