// The graph of an ONNX, OpenVINO or Core ML file, with its tensors left in their files.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "kernels/blocks/tensor.h"

namespace infer::graphs {

/// The name of a value. An empty one is an input that is left out.
using Name = std::string_view;

/// One of the two, or neither if it is of another kind.
struct Attribute {
  std::vector<double> numbers;
  std::string_view text;
};

struct Node {
  std::string_view op;
  std::vector<Name> inputs;
  std::vector<Name> outputs;
  std::map<std::string_view, Attribute> attributes;
  Shape shape;                   ///< of its first output, if the file states it; 0 for a size that varies
  bool changes_nothing = false;  ///< it gives its one input, perhaps as another type of float
};

struct Constant {
  enum class Kind { floats, integers, codes, signed_codes, nf4_codes };

  /// In the order of storage.
  double at(size_t i) const;
  /// All of them if they are few, or else none.
  std::vector<double> few_numbers() const;
  size_t size() const { return Tensor{.shape = shape}.weights(); }

  Shape shape;
  Kind kind;
  size_t bits;
  Tensor stored;  ///< Codes of under 8 bits are a bitstream in its bytes, the lowest bits first.
};

/// A constant as a reader finds it.
struct StoredConstant {
  Name name;
  std::string type;  ///< as safetensors would spell it, such as F16, U4 or NF4
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const void> owner;  ///< of those
};

struct Graph {
  void add(Node node);
  /// Passes over one that is empty, or whose type is of no use. Throws if it has too few bytes.
  void add(const StoredConstant& constant);
  void add_integers(Name name, Shape shape, std::vector<int64_t> numbers);
  /// For a name that the file does not hold.
  Name keep(std::string name) { return own_names.emplace_back(std::move(name)); }

  const std::string& path() const { return files[0]->path(); }
  uint64_t file_bytes() const;
  /// Throws if a file has zeros where weights belong.
  void refuse_unfinished() const;

  std::vector<std::shared_ptr<const MappedFile>> files;  ///< that of the graph, and then those of its weights
  std::shared_ptr<const void> document;                  ///< which names point into, if not into the first file
  std::deque<std::string> own_names;
  std::vector<Node> nodes;
  std::map<Name, size_t> producers;
  std::map<Name, Constant> constants;
  std::set<Name> inputs;
  Name logits = "logits";
};

/// Throws if a tensor's bytes do not lie in its file.
std::string_view weights_in(const MappedFile& file, uint64_t offset, uint64_t length, Name tensor);

/// Of nodes, tensors, names and numbers together, which bounds the memory. A traced layer has a few thousand.
constexpr size_t kMostItems = 2 << 20;

Graph read_onnx(const std::string& path);
/// From the .xml file, beside which the .bin file lies.
Graph read_openvino(const std::string& path);
/// From the folder of an .mlpackage.
Graph read_coreml(const std::string& package);

}  // namespace infer::graphs
