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

/// Enough to be worth a pass over the weights.
constexpr size_t kBatchTokens = 2048;

/// Texts of equal length, one after the other.
struct Sequences {
  std::span<const int32_t> tokens;
  size_t length;

  size_t count() const { return tokens.size() / length; }
  /// In runs of about kBatchTokens.
  std::vector<Sequences> batches() const;
};

/// A matrix of the model, and the value that it multiplies.
struct Use {
  const Tensor* matrix;  ///< or the first of a stack
  Value input;
  const ExpertMatmul* experts = nullptr;
};

/// What a matrix or a stack was multiplied with, for some tokens.
struct Inputs {
  View rows;  ///< for each token, or for each of its slots
  size_t first_token;
  const ExpertMatmul* experts = nullptr;
  View routes;            ///< if the experts have any
  bool is_shared = true;  ///< by a token's slots

  size_t stack_size() const { return experts != nullptr ? experts->matrices.size() : 1; }
  /// Calls take(expert, row) for each product.
  void for_each(const auto& take) const {
    const size_t slots = experts != nullptr ? experts->slots : 1;
    const size_t shares = is_shared ? 1 : slots;
    for (size_t t = 0; t < rows.rows / shares; ++t) {
      for (size_t slot = 0; slot < slots; ++slot)
        take(routes.first != nullptr ? static_cast<size_t>(routes(t, slot)) : slot,
             &rows(t * shares + slot % shares, 0));
    }
  }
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
