// Finding the files that hold a model folder's weights.
#pragma once

#include <set>
#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// model.safetensors or the shards in its index; or else pytorch_model.bin or its shards; or else other safetensors
/// files. Some tools copy the index of the model that they packed, so one whose shards are all absent is passed over.
std::set<std::string> weight_file_names(const std::string& folder);

/// Adds the tensors of one, safetensors or PyTorch.
void read_weight_file(const std::string& path, Checkpoint& checkpoint);

/// Maps them all. The tensors keep their own names and there is no metadata: a family's import supplies both.
Checkpoint read_weight_files(const std::string& folder);

}  // namespace infer
