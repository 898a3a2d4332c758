// Where an unfused graph uses each matrix of the model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "quantize/stage_runner.h"

namespace infer {

/// A matrix or a stack of experts with one input, or a table that the model starts with.
struct Use {
  /// The graph may cut a matrix into runs of rows.
  struct Piece {
    const Tensor* rows;  ///< of the first expert
    float scale;
    Value output;
  };

  std::string name;
  size_t node;  ///< the first
  Value input;  ///< unless it is a table
  std::vector<Piece> pieces;
  const ExpertMatmul* experts = nullptr;
  const Embed* table = nullptr;

  size_t columns() const { return pieces[0].rows->columns(); }
  /// Of one expert.
  size_t rows() const;
  size_t matrices() const { return experts != nullptr ? experts->matrices.size() : 1; }
  /// How many of them a token is multiplied with.
  size_t slots() const { return experts != nullptr ? experts->slots : 1; }
  bool is_routed() const { return experts != nullptr && experts->routes; }
  bool is_summed() const { return experts != nullptr && experts->sums; }
  /// The input, and any routes.
  std::vector<Value> operands() const;
};

std::vector<Use> uses_in(const Graph& graph, const Stage& stage);

/// The tensors that a text can say something about, as the model comes to them. Each use of one takes all of it, as it
/// is in the checkpoint.
std::vector<std::string> calibrated_names(const Graph& graph, const Checkpoint& checkpoint);

/// What a matrix or a stack was multiplied with in one batch.
struct Inputs {
  Inputs(const Use& use, const StageRunner& values);
  /// Of one matrix.
  explicit Inputs(View given) : rows(given) {}

  size_t tokens() const { return rows.rows / (is_shared ? 1 : slots); }
  size_t expert(size_t token, size_t slot) const { return routes ? static_cast<size_t>((*routes)(token, slot)) : slot; }
  /// What the slot's product is multiplied by.
  float weight(size_t token, size_t slot) const { return is_summed ? (*routes)(token, slots + slot) : 1; }
  size_t row_of(size_t token, size_t slot) const { return is_shared ? token : token * slots + slot; }

  size_t slots = 1;
  bool is_shared = true;  ///< by a token's slots
  bool is_summed = false;
  View rows;  ///< for each token, or for each of its slots
  std::optional<View> routes;
};

}  // namespace infer
