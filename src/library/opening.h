// From a local path to a checkpoint, whatever the format.
#pragma once

#include <optional>
#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// The folder that has the model's files. Nothing for a GGUF file, which holds everything.
std::optional<std::string> model_folder(const std::string& path);

/// A GGUF file, a graph's file or package, or a model folder.
Checkpoint open_checkpoint(const std::string& path);

/// At least the `tokenizer.` keys. The file or folder needs no weights.
Metadata open_vocabulary(const std::string& path);

}  // namespace infer
