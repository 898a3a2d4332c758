// Keeping a model's weights in memory. Otherwise they stay in the map of their file, and are read as they are needed.
#pragma once

#include "infer/engine.h"

namespace infer {

struct Residence {
  bool is_copied = false;  ///< out of the map, into the process's own memory
  bool is_locked = false;  ///< against being paged out
};

/// The same model, with the weights that the CPU reads under these options kept in that way.
/// What the machine does not allow draws a warning, and the model still runs. Throws if the model's file has changed
/// by the time it is read. Once all the weights are copied, a change to the file no longer matters.
Model made_resident(Model model, const Residence& residence, const EngineOptions& options);

}  // namespace infer
