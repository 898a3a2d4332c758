// Opening a model's folder as a Checkpoint of its family.
#pragma once

#include <string>

#include "formats/checkpoint.h"
#include "formats/config.h"
#include "formats/graphs/decoder.h"

namespace infer {

/// Everything but the tokenizer.
Checkpoint import_folder(const std::string& folder);
/// The same for an ONNX file, whose graph says what model it is.
Checkpoint import_onnx(const graphs::GraphFile& file);
/// The same for OpenVINO or Core ML, where config.json says that, and the graph must agree.
Checkpoint import_traced(const graphs::GraphFile& file);
/// The same from tensors under Hugging Face's names.
Checkpoint import_model(const Config& config, Checkpoint source, const std::string& folder);

}  // namespace infer
