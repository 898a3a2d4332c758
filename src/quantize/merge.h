// Adding a model's LoRA adapters to its weights.
#pragma once

#include "engine/loaded_model.h"

namespace infer {

/// Each adapter counts with its own scale. A matrix that changes becomes F32, and is computed as its rows are read.
/// A head that is tied to the embedding becomes a tensor of its own if either changes.
Checkpoint merged(const Model& given);

/// For each matrix that changes, its earlier float type, or Q8_0 if it was quantized.
std::map<std::string, Encoding> merged_encodings(const Model& given);

/// With each matrix in one product, on its inputs in their own order, as measuring those needs: with the adapters
/// merged, and no matrix in parts.
std::shared_ptr<const LoadedModel> with_whole_matrices(const Model& given);

}  // namespace infer
