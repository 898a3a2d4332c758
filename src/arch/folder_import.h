// Opening a model's folder as a Checkpoint of its family.
#pragma once

#include <string>

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace infer {

/// Everything but the tokenizer.
Checkpoint import_folder(const std::string& folder);
/// The same for an ONNX file in that folder.
Checkpoint import_onnx(const std::string& path, const std::string& folder);
/// The same from tensors under Hugging Face's names.
Checkpoint import_model(const Config& config, Checkpoint source, const std::string& folder);

}  // namespace infer
