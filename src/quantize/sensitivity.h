// How much an error in a matrix would change the model's predictions.
//
// The gradient that goes back from the logits is random, with the curvature of the KL divergence as its covariance. So
// an error d in a product costs about ½ (gradient · d)² for each token.
#pragma once

#include <map>
#include <vector>

#include "quantize/backward/backward.h"
#include "quantize/input_moments.h"
#include "quantize/saved_work.h"

namespace infer {

/// Of one use of a tensor. What does not apply is empty.
struct Sensitivity {
  static constexpr const char* kCostsName = "costs";

  /// For each token, the squared length of its inputs times that of the gradient at their products.
  std::vector<float> tokens;
  /// For runs of rows that cover the matrix, the lower triangle of the second moments of that gradient's direction.
  std::vector<Matrix> bands;
  /// For a head, the second moments of its inputs. For a table, those of the gradient at its rows, plus the head's if
  /// they are one tensor.
  Matrix hessian;
  /// The estimated KL divergence from rounding it, for each of targets_for().
  std::vector<float> costs;

  void save(const SavedWork& saved, const std::string& name) const;
  static Sensitivity load(const SavedWork& saved, const std::string& name);
  std::vector<BandLoss> band_losses(Machine& machine) const;
};

/// The rows of each of a use's bands.
std::vector<size_t> band_sizes(const Use& use, const Graph& graph);

/// What each of so many tokens weighs in a Hessian, given the sensitivities of the first ones. All weigh the same,
/// which holds best for other texts, but for the few that are far more sensitive, such as attention sinks.
std::vector<float> token_shares(std::span<const float> sensitivities, size_t tokens);

/// For one token, when an engine rounds its inputs to 8 bits with a scale for each block of up to 256. The changes are
/// not independent: beside one very loud input, all others become zero.
float cost_of_eight_bits(std::span<const float> inputs, const float* gradient, size_t block,
                         const cpu::Kernels& kernels);

/// Sums up a use's inputs and gradients, batch by batch.
class SensitivitySums {
 public:
  struct Options {
    size_t tokens;
    bool is_head;  ///< which has too many rows for bands
    bool is_tied;  ///< it is a head and a table. The costs of its rounding are then the table's
    bool estimates_costs;
  };

  SensitivitySums(const Use& use, const Graph& graph, const Options& options, Machine& machine);

  void add(const Sequences& batch, const StageRunner& values, const Backward& backward, const BatchValues& gradients);
  /// For a tied table, with the Hessian that its head found.
  Sensitivity finish(const Tensor& tensor, const Matrix& of_head) &&;

 private:
  void add_table(const Sequences& batch, View gradient);
  void add_bands(std::span<const View> gradients, std::span<const float> squares);
  void add_rows(const Inputs& inputs, std::span<const View> gradients);
  void add_noise(View inputs, View gradient);
  std::vector<double> rounding_costs(const Tensor& tensor, std::span<const Writable* const> targets) const;

  const Use& use_;
  Options options_;
  Machine& machine_;
  Sensitivity result_;
  std::optional<InputMoments> moments_;
  std::vector<float> rows_;  ///< of all experts, how much each one's errors count
  /// Engines round the inputs of a quantized matrix to 8 bits, with a scale for each of its blocks. By the size of
  /// those: what that costs.
  std::map<size_t, double> noise_;
};

}  // namespace infer
