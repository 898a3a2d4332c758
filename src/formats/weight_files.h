// Finding the files that hold a model folder's weights.
#pragma once

#include <set>
#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// model.safetensors or the shards in its index; or else pytorch_model.bin or its shards; or else other safetensors
/// files. EXL2 folders may have the index of the model that they were made from, which must be ignored.
std::set<std::string> weight_file_names(const std::string& folder, bool ignores_index = false);

/// Maps them. The tensors keep their own names and there is no metadata: a family's import supplies both.
Checkpoint read_weight_files(const std::string& folder, bool ignores_index = false);

}  // namespace infer
