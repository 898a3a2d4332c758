// Running one stage of a model over whole sequences.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "graph/backend.h"
#include "quantize/algebra.h"
#include "quantize/sequences.h"
#include "quantize/stages.h"

namespace infer {

/// Some values of one batch, with a row for each token.
using BatchValues = std::map<Value, Matrix>;

/// Whole tensors by name, which take the place of the graph's own.
using Substitutes = std::map<std::string, Tensor>;

/// It uses the machine's GPU if the stage can run there.
class StageRunner {
 public:
  /// `wanted` are the values that can be read after a run, besides the stage's inputs and outputs.
  StageRunner(const Graph& graph, const Stage& stage, const std::vector<Value>& wanted, const Substitutes& substitutes,
              const Sequences& text, Machine& machine);
  StageRunner(const StageRunner&) = delete;
  StageRunner& operator=(const StageRunner&) = delete;

  /// For one of the text's batches. `inputs` must last while values are read.
  void run(const Sequences& sequences, const BatchValues& inputs);
  View operator[](Value value) const;
  /// Replaces the inputs of the last run with its outputs.
  void hand_on(BatchValues& inputs) const;

 private:
  void step(Backend& backend, const Sequences& sequences);

  Graph part_;
  std::vector<Value> outputs_;
  BackendOptions options_;
  Machine& machine_;
  bool is_on_gpu_;
  std::unique_ptr<Backend> backend_;
  const BatchValues* inputs_ = nullptr;
};

}  // namespace infer
