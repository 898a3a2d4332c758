// The small float types, converted without special instructions. Narrowing rounds to nearest, ties to even.
#pragma once

#include <cstdint>

namespace infer {

// Forced inline here and in blocks.h: the kernels include both under wider instruction sets, and an out-of-line
// copy of theirs could be linked into code that must run anywhere.
#define INFER_INLINE [[gnu::always_inline]] inline

/// IEEE binary16.
struct Half {
  uint16_t bits;

  INFER_INLINE explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t shifted = static_cast<uint32_t>(bits & 0x7fff) << 13;
    // Multiplying moves the exponent's bias from 15 to 127, and is right for subnormals too.
    const auto finite = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, shifted) * 0x1p112F);
    return __builtin_bit_cast(float, sign | (shifted >= 0x0f800000 ? shifted | 0x7f800000 : finite));
  }

  INFER_INLINE static Half from(float value) {
    const uint32_t sign = __builtin_bit_cast(uint32_t, value) >> 16 & 0x8000;
    const uint32_t magnitude = __builtin_bit_cast(uint32_t, value) & 0x7fffffff;
    uint32_t rest = 0;
    if (magnitude > 0x7f800000) {
      rest = 0x7e00;
    } else if (magnitude >= 0x47800000) {
      rest = 0x7c00;
    } else if (magnitude < 0x38800000) {
      // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
      rest = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, magnitude) + 0.5F) - 0x3f000000;
    } else {
      rest = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    return {static_cast<uint16_t>(sign | rest)};
  }
};

constexpr float kLargestHalf = 65504.0F;

/// The 8-bit float. Its two NaNs count as ±480.
INFER_INLINE float e4m3(uint8_t code) {
  return static_cast<float>(Half{static_cast<uint16_t>((code & 0x80) << 8 | (code & 0x7f) << 7)}) * 0x1p8F;
}

/// The upper half of a float.
struct BFloat {
  uint16_t bits;

  INFER_INLINE explicit operator float() const { return __builtin_bit_cast(float, static_cast<uint32_t>(bits) << 16); }

  INFER_INLINE static BFloat from(float value) {
    const auto whole = __builtin_bit_cast(uint32_t, value);
    if ((whole & 0x7fffffff) > 0x7f800000) return {static_cast<uint16_t>(whole >> 16 | 0x40)};
    return {static_cast<uint16_t>((whole + 0x7fff + (whole >> 16 & 1)) >> 16)};
  }
};

}  // namespace infer
