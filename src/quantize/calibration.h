// What a text shows about each matrix: how to round it, and what each encoding would cost.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/loaded_model.h"
#include "quantize/importance.h"
#include "quantize/input_walk.h"
#include "quantize/rounder.h"
#include "quantize/sensitivity.h"

namespace infer {

/// The matrices that a text says something about: the tables, and then the rest as the model uses them.
std::vector<std::string> calibrated_names(const LoadedModel& model);

/// Throws if a weight is not finite, and warns if memory is short.
void check_for_calibration(const Model& model);

/// Matrices are asked about in order(), once or twice. Their statistics are made as the questions reach them.
/// The model, the tokens and the machine must outlive it.
class Calibration {
 public:
  struct Options {
    bool uses_gradients = true;  ///< if the model's ops allow
    /// Statistics of up to this size are kept from the costs to the rounding, which saves making them twice.
    uint64_t kept_bytes = 0;
  };

  struct Trust {
    Damping input_damping, gradient_damping;
    float gradient_share;  ///< of the tokens' weights
  };

  /// Measures the gradients. Later work calls `progress` with no total, so that it can be stopped.
  Calibration(const LoadedModel& model, Sequences text, Machine& machine, Options options, const Progress& progress);

  const std::vector<std::string>& order() const { return order_; }

  /// The estimated KL divergence from rounding this matrix alone, for each target.
  std::vector<double> costs(const Tensor& matrix, std::span<const Writable* const> targets);
  /// What it needs for rounding is large, so it should be dropped once it is read.
  Tensor rounded(const Tensor& matrix, const Writable& target);

 private:
  /// What is known of a matrix's inputs, as weighted means over the tokens.
  struct Statistics {
    Matrix hessian;  ///< the lower triangle
    /// Engines round the inputs of a quantized matrix to 8 bits, with a scale for each of its blocks. By the size of
    /// those: the variance that this adds in each block.
    std::map<size_t, std::vector<double>> noise;
    /// For experts with inputs of their own. Each sees too few tokens for more, so the Hessian is only a diagonal.
    std::optional<SquareSums> by_expert;
  };

  const Matrix& hessian(const std::string& name);
  std::vector<BandLoss> band_losses(const std::string& name);
  void advance();
  void add_inputs(const std::string& name, const Inputs& given);

  const LoadedModel& model_;
  Sequences text_;
  Machine& machine_;
  Progress progress_;
  Trust trust_;
  Sensitivities sensitivities_;
  std::vector<std::string> order_;
  bool keeps_all_ = false;
  std::optional<InputWalk> walk_;
  std::set<std::string> walked_;
  std::map<std::string, Statistics> inputs_;
};

}  // namespace infer
