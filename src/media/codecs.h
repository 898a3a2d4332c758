// What image.cpp asks of each format's library.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/pixels.h"

namespace infer::media {

/// As it is stored.
struct Stored {
  Extent extent;
  std::string exif;                     ///< from its TIFF header on
  size_t channels = Pixels::kChannels;  ///< a fourth is opacity
  std::vector<uint8_t> bytes;
};

/// Without `has_pixels`, only the header is read.
Stored read_jpeg(std::string_view file, bool has_pixels);
Stored read_png(std::string_view file, bool has_pixels);
Stored read_webp(std::string_view file, bool has_pixels);

inline UsageError damaged_image(std::string_view format, std::string_view cause) {
  return UsageError("the {} image is damaged: {}", format, printable(cause));
}

}  // namespace infer::media
