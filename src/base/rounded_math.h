// Functions of floats that give the same bits on every system. Math libraries disagree in a float's last bit, and
// rounding activations to 8 bits turns that into another answer. These round a double's result, where it hardly shows.
#pragma once

#include <cmath>

namespace infer::math {

inline float cos(float x) { return static_cast<float>(std::cos(double{x})); }
inline float sin(float x) { return static_cast<float>(std::sin(double{x})); }
inline float exp(float x) { return static_cast<float>(std::exp(double{x})); }
inline float log(float x) { return static_cast<float>(std::log(double{x})); }
inline float log1p(float x) { return static_cast<float>(std::log1p(double{x})); }
inline float pow(float x, float y) { return static_cast<float>(std::pow(double{x}, double{y})); }

}  // namespace infer::math
