// Changing a matrix before it is rounded, so that it makes up for the errors of the matrices before it, as in GPTAQ.
#pragma once

#include "quantize/rounder.h"

namespace infer {

/// By how much a value of the rounded model misses the original's, for each token. The largest misses are shortened, or
/// those of the few tokens with huge activations would decide the correction.
Matrix misses_between(View original, View rounded, const Machine& machine);

/// The ridge regression of the misses on the matrix's inputs in the rounded model.
class Correction {
 public:
  /// `misses` has their summed products with the inputs, which the loss's Hessian has too. They are those of the inputs
  /// themselves, or else of the outputs. This share of the regression's result is applied.
  Correction(Matrix misses, const Loss& loss, bool is_of_inputs, float share, Machine& machine);

  void apply(Matrix& weights, Machine& machine) const;

 private:
  Matrix slopes_;
  bool is_of_inputs_;
  float share_;
};

}  // namespace infer
