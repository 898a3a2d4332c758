// The Hessian of a matrix's rounding errors: the weighted second moments of its inputs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "quantize/rounder.h"
#include "quantize/uses.h"

namespace infer {

/// A token whose squared length is less has no direction.
constexpr float kNegligibleSquare = 1e-30F;

/// Experts with one input share a Hessian. Others have their own, or only its diagonal if they see few tokens.
class InputMoments {
 public:
  /// For a text of this many tokens.
  InputMoments(const Use& use, const Graph& graph, size_t tokens);
  /// From the lower triangle of a known one.
  InputMoments(Matrix hessian, size_t tokens) : tokens_(tokens), counts_{tokens} {
    sums_.push_back(std::move(hessian));
  }

  static uint64_t bytes(const Use& use, const Graph& graph, size_t tokens);

  /// Each token's inputs are scaled so that their squared length is its share. `misses` are for a Correction.
  void add(const Inputs& inputs, std::span<const float> shares, const std::optional<View>& misses, Machine& machine);

  /// Throws if the inputs were not finite.
  void check(const std::string& name) const;
  /// Whether too few tokens chose the expert to say anything about it.
  bool is_seldom_chosen(size_t expert) const;
  bool is_shared() const { return sums_.size() == 1; }
  /// Of a matrix that is no stack.
  Matrix& hessian() { return sums_[0]; }
  double trace(size_t expert) const;
  /// Damped by how many inputs the Hessian has for each token. See Loss::of_hessian.
  Loss loss(size_t expert, std::span<const size_t> kept, Machine& machine) const;

  /// The weighted sum of their products with the inputs, with a column for each input.
  Matrix take_misses() { return std::exchange(misses_, {}); }

 private:
  void add_by_expert(const Inputs& inputs, std::span<const float> factors, Machine& machine);

  size_t tokens_;
  std::vector<size_t> counts_;  ///< of those, for each expert
  std::vector<Matrix> sums_;    ///< each a lower triangle, or one row for the diagonal
  Matrix misses_;
};

/// For each token, the sum of its inputs' squared lengths, each times the square of its slot's weight.
std::vector<float> squared_lengths(const Inputs& inputs, const Machine& machine);

}  // namespace infer
