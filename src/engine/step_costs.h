// How much longer a step takes for each further token, as this machine has shown.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

namespace infer {

/// It learns from the steps that are taken anyway. A step's time also changes with the depth of its sequences and with
/// the machine's load, so only steps that follow one another are compared.
class StepCosts {
 public:
  /// With `token_cost`, each further token adds that share of a step of one, and nothing is learned.
  explicit StepCosts(std::optional<double> token_cost = {});

  /// The time of a step with so many rows of logits, in a unit of its own.
  double of(size_t rows) const;
  void record(size_t rows, double seconds);
  /// The next step has other sequences than the last.
  void interrupt() { unit_seconds_ = 0; }

 private:
  static constexpr std::array<size_t, 12> kSizes = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};

  void guess_untried();

  bool learns_;
  std::array<double, kSizes.size()> costs_;
  std::array<size_t, kSizes.size()> counts_{};
  double unit_seconds_ = 0;
  size_t last_size_ = 0;
};

}  // namespace infer
