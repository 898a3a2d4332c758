// From a model to its quantized checkpoint, whose tensors are rounded as they are written.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "quantize/calibration.h"
#include "quantize/corpus.h"
#include "quantize/importance.h"
#include "quantize/recipe.h"

namespace infer {

/// The most that the result may take. If both are given, the smaller counts.
struct Budget {
  std::optional<uint64_t> file_bytes;
  std::optional<double> bits_per_weight;  ///< over all tensors
};

/// The model and the machine must outlive it, and it must outlive its result.
class Quantizer {
 public:
  struct Options {
    Recipe recipe;
    std::optional<Budget> budget;  ///< which then chooses all that the recipe's overrides leave free
    std::optional<Importance> importance;
    std::string importance_name;
    bool will_calibrate = false;
    bool allows_requantizing = false;
    bool may_rescale = false;  ///< with a budget
    Effort effort = kNormalEffort;
  };

  /// Throws if the work cannot be done.
  Quantizer(const LoadedModel& model, Options options, Machine& machine);

  /// Of each encoding that a width rules out, and of those that need calibration.
  void warn() const;

  /// The result's tensors have their names, shapes and encodings, but cannot be read. With a budget, they have the
  /// smallest encodings until calibrate() has chosen.
  Checkpoint outline() const;
  /// The most that the file can take.
  uint64_t file_bytes() const;

  /// Whether calibrating will rescale channels. See rescale.h.
  bool rescales() const { return rescales_; }

  /// Measures the model on the text, and spends the budget. `saved` already depends on the model's weights.
  void calibrate(const Corpus& text, const SavedWork& saved, const Progress& progress);
  /// After that, rounds and saves what was measured.
  void round(const Progress& progress);
  /// What that has saved, which no other file needs.
  const SavedWork& rounded_tensors() const { return *rounded_; }

  Checkpoint result();

 private:
  void fix_unmeasured();
  void take_smallest();
  bool is_worth_rescaling() const;
  void refuse_requantizing() const;
  void warn_of_widths() const;
  void spend_budget();
  Tensor output_tensor(size_t number);
  /// Its weights are those that are rounded.
  const LoadedModel& model() const { return rescaled_ ? *rescaled_ : original_; }

  const LoadedModel& original_;
  const Checkpoint& source_;
  Options options_;
  Machine& machine_;
  std::vector<Assignment> assignments_;
  uint64_t budget_bytes_ = 0;
  uint64_t smallest_bytes_ = 0;  ///< with a budget
  bool rescales_ = false;
  std::optional<LoadedModel> rescaled_;
  std::optional<Calibration> calibration_;
  std::optional<SavedWork> rounded_;
};

}  // namespace infer
