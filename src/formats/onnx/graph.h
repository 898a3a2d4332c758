// An ONNX file's graph, with its tensors left in their files.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "kernels/blocks/tensor.h"

namespace infer::onnx {

/// The name of a value. An empty one is an input that is left out.
using Name = std::string_view;

struct Node {
  std::string_view op;
  std::vector<Name> inputs;
  std::vector<Name> outputs;
  std::map<std::string_view, std::vector<double>> attributes;  ///< only numbers have a value here
};

struct Graph {
  std::shared_ptr<const MappedFile> file;  ///< which the names point into
  std::vector<std::string> paths;          ///< of that file and its external data
  std::vector<Node> nodes;
  std::map<Name, size_t> producers;
  /// Initializers and the results of Constant nodes, unless their type is of no use. Signs of integers are lost.
  std::map<Name, Tensor> constants;
};

Graph read_graph(const std::string& path);

}  // namespace infer::onnx
