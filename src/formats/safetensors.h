// Reading a safetensors file.
#pragma once

#include <string>

#include "base/files.h"
#include "formats/checkpoint.h"

namespace infer {

/// Adds the file's tensors, under their own names. The format becomes "mlx" if that is what wrote it.
void read_safetensors(const std::shared_ptr<const MappedFile>& file, Checkpoint& checkpoint);

/// For a type such as "BF16". Those that are not weights get a stand-in of their size, which cannot be decoded.
Encoding stored_encoding(std::string_view type, const std::string& path, const std::string& tensor);

}  // namespace infer
