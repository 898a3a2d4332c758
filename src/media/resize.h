// Resizing and cutting pictures.
#pragma once

#include "base/pixels.h"

namespace infer::media {

/// With antialiasing, and to the same bytes as torchvision, which processors use: the width first, in 16-bit weights.
Pixels resized(Pixels pixels, Extent extent, Filter filter);

/// The part lies within the picture.
Pixels cropped(const Pixels& pixels, size_t left, size_t top, Extent extent);

}  // namespace infer::media
