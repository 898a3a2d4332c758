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

  /// The nodes [first, end), with every value kept under the same number. If they read a value from before them,
  /// `given` is its table: a batch's tokens are then numbers of its rows.
  Graph part(size_t first, size_t end, const std::optional<std::pair<Value, Tensor>>& given) const;

  /// For each value, the last node that reads it, or else the one that makes it.
  std::vector<size_t> last_uses() const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueShape>& values() const { return values_; }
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
  std::vector<Value> kept_;
};

}  // namespace infer
