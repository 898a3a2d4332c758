// The gradient of a number with respect to the values of an unfused graph. Weights get no gradient.
#pragma once

#include <deque>
#include <map>

#include "quantize/backward/tape.h"
#include "quantize/packed_operand.h"

namespace infer {

/// For one stage, and any number of its batches. The graph and the machine must outlive it.
class Backward {
 public:
  Backward(const Graph& graph, Stage stage, Machine& machine)
      : graph_(graph), stage_(std::move(stage)), machine_(machine) {}

  /// What the stage's runner must keep.
  std::vector<Value> wanted() const;
  /// Adds to the gradients at the stage's outputs those at its other values and its inputs. One that is left out is
  /// zero.
  void run(const StageRunner& values, size_t sequence_length, BatchValues& gradients);
  /// The part of the gradient at a product's input that has come through this output of it, in the last run.
  View through(Value output) const { return through_.at(output).view(); }

 private:
  void pass_back(const Matmul& op, Tape& tape);
  void pass_back(const ExpertMatmul& op, Tape& tape);
  /// sums += gradient · the matrix
  void add_product(View gradient, const Linear& linear, Strided<float> sums);

  const Graph& graph_;
  Stage stage_;
  Machine& machine_;
  std::map<const Linear*, std::deque<PackedOperand>> transposes_;  ///< each of some of the matrix's rows
  BatchValues through_;
};

/// For each value, whether the graph's result has a gradient there. It has none at what only makes a choice.
std::vector<bool> values_with_gradients(const Graph& graph);

}  // namespace infer
