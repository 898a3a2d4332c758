// A model's forward pass as a list of ops. It is built once; the number of tokens is known only when it runs.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "graph/ops.h"

namespace infer {

class Graph {
 public:
  struct ValueShape {
    size_t width;
    bool selected;  ///< has a row for each wanted output, not for each token
  };

  struct Node {
    Op op;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
  };

  // Each checks the op against its inputs' shapes, fills in its output, appends it, and returns the output.
  Value add(Embed op);
  Value add(Norm op);
  std::vector<Value> add(Matmul op);
  Value add(GatedMatmul op);
  Value add(Rope op);
  Value add(Attention op);
  Value add(SelectRows op);

  /// Makes any value readable after a step.
  void keep(Value value) { kept_.push_back(value); }

  /// The nodes [first, end), whose values have the same numbers. `given` is the one that they read from before them.
  Graph part(size_t first, size_t end, std::optional<Value> given) const;

  /// For each value, the last node that reads it, or else the one that makes it.
  std::vector<size_t> last_uses() const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueShape>& values() const { return values_; }
  /// These are written before a step.
  const std::vector<Value>& given() const { return given_; }
  const std::vector<Value>& kept() const { return kept_; }
  const ValueShape& shape(Value value) const { return values_[index(value)]; }
  size_t width(Value value) const { return shape(value).width; }

 private:
  Value new_value(ValueShape shape);
  ValueShape shape_after(const Linear& linear, Value input) const;
  void add_residual(const std::optional<Value>& residual, ValueShape sum, std::vector<Value>& inputs) const;

  template <class OneOutput>
  Value append(OneOutput op, ValueShape shape, std::vector<Value> inputs);

  std::vector<Node> nodes_;
  std::vector<ValueShape> values_;
  std::vector<Value> given_;
  std::vector<Value> kept_;
};

}  // namespace infer
