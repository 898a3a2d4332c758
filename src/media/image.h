// Decoding JPEG, PNG and WebP files. Errors name the cause in one line, for whoever gave the file.
#pragma once

#include <string_view>

#include "base/pixels.h"

namespace infer::media {

/// A camera of 200 megapixels stays below this.
constexpr size_t kMostPixels = 1 << 28;

/// Upright, from the header alone. Throws a UsageError for another format, a damaged header or too many pixels.
Extent extent_of(std::string_view file);

/// Upright, and on white where it is transparent. Of an animation, the first frame. Throws a UsageError as above, and
/// if the rest is damaged.
Pixels decode(std::string_view file);

/// Such as "image/png". Throws as extent_of() does for another format.
std::string_view media_type(std::string_view file);

}  // namespace infer::media
