// Rounding a matrix's rows to a quantized encoding, with whatever is known of its inputs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/blocks/tensor.h"
#include "quantize/algebra.h"
#include "quantize/grids.h"

namespace infer {

/// What is added to the diagonal of a Hessian, so that feedback does not trust what the text happened to hold.
struct Damping {
  float own = 0;        ///< a share of each entry
  float median = 0.2F;  ///< a share of the median entry

  /// For a Hessian of this size that so many tokens have given. Other texts differ from any, however long.
  static Damping for_sample(size_t size, size_t tokens) {
    return {0.01F, 0.5F + 4 * static_cast<float>(size) / static_cast<float>(tokens)};
  }
};

/// How a row's errors count. See cpu::RoundingJob.
struct Loss {
  std::vector<float> importance;  ///< with a mean of 1
  double unit = 1;                ///< what that mean was
  double damped_trace = 0;        ///< what errors of one would cost without feedback
  Matrix feedback;                ///< or empty
  std::vector<uint32_t> order;    ///< the columns as the other members count them; empty if they are in order

  /// From each input's mean square, or from nothing if that is empty.
  static Loss of_squares(std::span<const float> squares, size_t columns);
  /// e H eᵀ, given the lower triangle of the Hessian H, the inputs' second moments. The columns that matter most are
  /// rounded first, so that the rest can make up for them, but each run of `kept` stays together: a list of sizes such
  /// as {256, 32, 1}. Nothing moves within a run of the last size.
  static Loss of_hessian(const Matrix& hessian, std::span<const size_t> kept, Damping added, Machine& machine);
};

/// How the errors count down a column, over some consecutive rows: their order and feedback are those of rows.
struct BandLoss {
  size_t first_row;
  Loss loss;
};

/// What Loss::of_hessian must keep together for this grid.
std::vector<size_t> runs_of(const cpu::Grid& grid);

/// The matrix in the encoding, computed as its rows are read. Reading throws an Error for a weight that is not finite,
/// or too large. The machine must outlive the result.
Tensor rounded(const Tensor& matrix, const Writable& target, std::shared_ptr<const Loss> loss, Machine& machine);

/// By the mean squares of its inputs: none, one for each column, or that for each matrix of a stack.
Tensor rounded_by_squares(const Tensor& matrix, const Writable& target, std::span<const float> squares,
                          Machine& machine);

/// As rounded(), but the later rows of each band make up for the errors of the earlier. The bands cover the matrix.
Tensor round_bands(const std::string& name, Matrix weights, const Writable& target, const Loss& loss,
                   std::span<const BandLoss> bands, Machine& machine);

/// The mean loss of these rows for each target. Their number is a multiple of cpu::kRoundingRows.
std::vector<double> mean_losses(const Tensor& matrix, std::span<const size_t> rows,
                                std::span<const Writable* const> targets, const Loss& loss, Machine& machine);

}  // namespace infer
