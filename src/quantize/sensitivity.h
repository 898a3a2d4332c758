// How much an error in each matrix would change the model's predictions.
//
// Each position's label is drawn from the model itself. The squares of the log-likelihood's gradient then estimate the
// curvature of the KL divergence: an error d in a product costs about ½ (gradient · d)² for each token.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "arch/network.h"
#include "base/progress.h"
#include "quantize/stages.h"

namespace infer {

/// The lower triangle of the Hessian for some consecutive rows: the second moments of the gradient at their products.
struct Band {
  size_t first_row;
  Matrix hessian;
};

struct Sensitivity {
  std::vector<float> tokens;  ///< for each, the squared length of the gradient at the product
  std::vector<double> rows;   ///< for each, the mean square of its gradient; for a table alone, how often it is taken
  std::vector<Band> bands;    ///< all rows in order, or none for the head
  /// For a table, the second moments of the gradient at its rows. These take the place of a matrix's inputs.
  Matrix table_hessian;
};

/// By tensor name.
using Sensitivities = std::map<std::string, Sensitivity>;

/// About the most memory that measuring them takes at once, besides the weights.
uint64_t sensitivity_bytes(const ModelGraph& model);

Sensitivities measure_sensitivities(const ModelGraph& model, const Sequences& text, Machine& machine,
                                    const Progress& progress);

}  // namespace infer
