// The quantized forms of a Hugging Face folder: MLX, GPTQ, AWQ, compressed-tensors, FP8, EXL2, bitsandbytes and Model
// Optimizer's.
#pragma once

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace infer {

/// The folder's tensors under their own names, with each packed module's as one `<module>.weight`.
Checkpoint read_unpacked(const std::string& folder, const Config& config);

}  // namespace infer
