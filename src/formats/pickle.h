// Reading the pickle of a PyTorch checkpoint. Nothing is executed: it may only describe tensors.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/blocks/tensor.h"

namespace infer {

/// Counts are in elements, and have not been checked against the storage.
struct TensorRecord {
  std::string name;
  std::string_view type;  ///< as safetensors spells it
  std::string storage;
  size_t offset;
  Shape shape;
  Shape strides;
};

/// Errors name `path`.
std::vector<TensorRecord> read_pickle(std::string_view pickle, const std::string& path);

}  // namespace infer
