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

/// The most that the result may take.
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
  };

  /// Throws if the work cannot be done, and warns of each encoding that a width rules out.
  Quantizer(const LoadedModel& model, Options options, Machine& machine);

  /// The result's tensors have their names, shapes and encodings, but cannot be read. With a budget, they have the
  /// smallest encodings until calibrate() has chosen.
  Checkpoint outline() const;
  /// The most that the file can take.
  uint64_t file_bytes() const;

  /// Whether calibrating will rescale channels. See rescale.h.
  bool rescales() const { return rescales_; }

  /// The text and `progress` are used again while the result is read.
  void calibrate(const Corpus& text, const Progress& progress);
  /// Its tensors must be read in order.
  Checkpoint result();

 private:
  void fix_unmeasured();
  void take_smallest();
  bool is_worth_rescaling() const;
  void refuse_requantizing() const;
  void warn_of_widths() const;
  void spend_budget(const Progress& progress);
  /// The numbers of the tensors, as calibration needs them.
  std::vector<size_t> order() const;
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
};

}  // namespace infer
