// A model with a published one's shapes and llama-quantize's mix of encodings, but random weights. It is for measuring
// speed: llama.cpp runs it too, and its answers are noise.
#pragma once

#include "formats/checkpoint.h"

namespace infer {

/// As in "llama-3.2-1b" and "Q4_K_M". Its weights are made when they are read.
Checkpoint random_checkpoint(std::string_view shape, std::string_view type);

}  // namespace infer
