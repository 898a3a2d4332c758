// Running a model a piece at a time, so that calibration holds only a piece's values and statistics.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/backend.h"
#include "graph/stages.h"
#include "quantize/algebra.h"

namespace infer {

/// Texts of equal length, one after the other.
struct Sequences {
  std::span<const int32_t> tokens;
  size_t length;

  size_t count() const { return tokens.size() / length; }
  /// In runs that are worth a pass over the weights.
  std::vector<Sequences> batches() const;
};

/// A matrix of the model, and the value that it multiplies.
struct Use {
  const Tensor* matrix;
  Value input;
};

/// Once for each name, even if the graph cuts the matrix up.
std::vector<Use> uses_in(const Graph& graph, const Stage& stage);

/// Every value of one stage, for some sequences.
class StageRun {
 public:
  /// `input` has a row for each token, and is ignored by the first stage.
  StageRun(const Graph& graph, const Stage& stage, const Sequences& sequences, View input, const Machine& machine);

  View operator[](Value value) const;

 private:
  Graph part_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace infer
