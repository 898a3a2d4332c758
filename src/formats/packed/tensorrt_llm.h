// TensorRT-LLM's checkpoints: a config.json with keys of its own, and a file for each GPU's share of the weights.
#pragma once

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace infer::tensorrt_llm {

bool is_checkpoint(const Config& config);

/// The shares joined and unpacked, under Hugging Face's names.
Checkpoint read_ranks(const std::string& folder, const Config& config);

/// What transformers would have as config.json. Throws for a model that it cannot describe.
Config plain_config(const std::string& folder, const Config& config);

}  // namespace infer::tensorrt_llm
