// Finding the files that hold a model folder's weights.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// Maps model.safetensors or the shards in its index; or else pytorch_model.bin or its shards; or else all other
/// safetensors files. EXL2 folders may have the index of the model that they were made from, which is passed over.
/// The tensors keep their own names and there is no metadata: a family's import supplies both.
Checkpoint read_weight_files(const std::string& folder, bool ignores_index = false);

}  // namespace infer
