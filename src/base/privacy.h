// Keeping files from a machine's other users. A failure sets errno.
#pragma once

#include "base/descriptor.h"

namespace infer {

/// Whether it belongs to the user who runs this process.
bool is_ours(const Descriptor& file);
/// Whether others are kept out of it.
bool is_private(const Descriptor& folder);

/// A new folder that only its owner can enter.
bool make_private_folder(const std::filesystem::path& path);
bool make_private(const std::filesystem::path& folder);

}  // namespace infer
