// A decoded picture, and the terms in which one is resized.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace infer {

struct Extent {
  size_t width = 0;
  size_t height = 0;

  size_t area() const { return width * height; }
  bool operator==(const Extent&) const = default;
};

struct Pixels {
  static constexpr size_t kChannels = 3;

  Extent extent;
  std::vector<uint8_t> bytes;  ///< red, green and blue, row by row

  const uint8_t* at(size_t x, size_t y) const { return &bytes[(y * extent.width + x) * kChannels]; }
};

/// With the numbers that processors' files have for them.
enum class Filter : uint32_t { lanczos = 1, bilinear = 2, bicubic = 3 };

}  // namespace infer
