// What a text shows about each matrix: what each encoding would cost, and how to round it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/progress.h"
#include "quantize/corpus.h"
#include "quantize/effort.h"
#include "quantize/grids.h"
#include "quantize/saved_work.h"
#include "quantize/staged_model.h"

namespace infer {

/// Throws if the model generates no text, or if a weight is not finite.
void check_for_calibration(const Model& model);

/// What all saved work for this model depends on: the metadata, every weight, and the method's version.
SavedWork saved_work_for(const Checkpoint& checkpoint, const std::filesystem::path& folder);

/// All of its work is saved, and is not done again. The model and the machine must outlive it.
class Calibration {
 public:
  /// Measures the gradients. `saved` already depends on the model's weights.
  Calibration(const LoadedModel& model, const Corpus& text, const Effort& effort, bool estimates_costs,
              const SavedWork& saved, Machine& machine, const Progress& progress);

  /// By name, the estimated KL divergence from rounding that tensor alone, for each of its targets_for().
  std::map<std::string, std::vector<double>> costs() const;
  /// Gives the saved work that has each rounded tensor under its name.
  SavedWork round(const std::map<std::string, const Writable*>& targets, const Progress& progress) const;

 private:
  StagedModel model_;
  Corpus text_;
  Effort effort_;
  Sequences with_gradients_;
  SavedWork sensitivities_;
  Machine& machine_;
};

}  // namespace infer
