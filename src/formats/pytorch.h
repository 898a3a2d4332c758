// Reading a PyTorch checkpoint: a zip archive of one pickle and the storages of its tensors.
#pragma once

#include "base/files.h"
#include "formats/checkpoint.h"

namespace infer {

/// Adds the file's tensors, under their own names.
void read_pytorch(const std::shared_ptr<const MappedFile>& file, Checkpoint& checkpoint);

}  // namespace infer
