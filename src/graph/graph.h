// A model's forward pass as a list of ops. It is built once; the number of tokens is known only when it runs.
#pragma once

#include <algorithm>
#include <functional>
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
    size_t layer;  ///< 0 is the embedding, and the last is the head
  };

  /// A graph split: consecutive nodes that run on one device. Between two splits, another device runs its own.
  struct Split {
    size_t first = 0;
    size_t end = 0;
    std::vector<Value> given;   ///< written before it
    std::vector<Value> handed;  ///< readable until anything is written or run
  };

  // Each checks the op against its inputs' shapes, fills in its output, appends it, and returns the output.
  // A product with a matrix in parts, or with a low-rank term, becomes several ops.
  Value add(Embed op, const std::optional<LowRank>& change = {});
  Value add(NgramEmbed op);
  Value add(Norm op);
  std::vector<Value> add(Matmul op);
  Value add(GatedMatmul op);
  Value add(Rope op);
  Value add(Attention op);
  Value add(Pool op);
  Value add(Indexer op);
  Value add(SparseAttention op);
  Value add(Route op);
  Value add(ExpertMatmul op);
  Value add(Convolution op);
  Value add(LinearAttention op);
  Value add(Elementwise op);
  Value add(MixStreams op);
  Value add(DotStreams op);
  Value add(Softmax op);
  Value add(SelectColumns op);
  Value add(SelectRows op);

  /// A value that is written before each step.
  Value add_given(size_t width);
  /// The given value with each token's scale for each adapter. Without it, low-rank terms are left out.
  void add_adapter_scales(size_t adapters) { adapter_scales_ = add_given(adapters); }
  const std::optional<Value>& adapter_scales() const { return adapter_scales_; }
  void start_layer() { ++layer_; }

  /// Makes any value readable after a step.
  void keep(Value value) { kept_.push_back(value); }

  /// Some of the nodes, whose values have the same numbers. Each run of them is a split.
  Graph part(const std::function<bool(size_t node)>& is_in) const;

  /// The same model with each activation as an op of its own, so that every product is a value. The values keep their
  /// numbers.
  Graph unfused() const;
  /// Calls change(matrix, number, count) for each table and matrix in order. It is that one of so many in its stack.
  void change_weights(const std::function<void(Tensor& matrix, size_t number, size_t count)>& change);

  /// For each value, the last node that reads it, or else the one that makes it.
  std::vector<size_t> last_uses() const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueShape>& values() const { return values_; }
  const std::vector<Split>& splits() const { return splits_; }
  /// Without the embedding and the head.
  size_t layers() const { return std::max<size_t>(layer_, 1) - 1; }
  const std::vector<Value>& kept() const { return kept_; }
  const ValueShape& shape(Value value) const { return values_[index(value)]; }
  size_t width(Value value) const { return shape(value).width; }
  size_t count(const Streams& streams) const {
    return (width(streams.first) + (streams.rest ? width(*streams.rest) : 0)) / streams.size;
  }

 private:
  Value new_value(ValueShape shape);
  ValueShape shape_after(const Linear& linear, Value input) const;
  void add_residual(const std::optional<Value>& residual, ValueShape sum, std::vector<Value>& inputs) const;
  std::vector<Value> of_all_tokens(std::initializer_list<std::optional<Value>> inputs) const;
  std::vector<Value> inputs_of(const Streams& streams, std::initializer_list<std::optional<Value>> others) const;
  bool is_plain(const Linear& linear) const { return !linear.weight.parts && !(linear.low_rank && adapter_scales_); }
  Value scale_by_adapters(Value narrow, const LowRank& term);
  Value add_apart(Value input, const Matmul::Projection& projection);

  void add_unfused(Op op, const Node& node);
  void add_node(Op op, std::vector<Value> inputs, std::vector<Value> outputs);
  template <class OneOutput>
  Value append(OneOutput op, ValueShape shape, std::vector<Value> inputs);

  std::vector<Node> nodes_;
  std::vector<ValueShape> values_;
  std::vector<Split> splits_{1};
  size_t layer_ = 0;
  std::vector<Value> kept_;
  std::optional<Value> adapter_scales_;
};

}  // namespace infer
