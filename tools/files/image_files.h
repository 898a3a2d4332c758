// Reading the images that a user names.
#pragma once

#include <string>

#include "infer/chat.h"

namespace infer::cli {

/// Throws an Error that names the file, unless the model can see and the file's header is that of an image it takes.
Image read_image(const std::string& path, const Model& model);

}  // namespace infer::cli
