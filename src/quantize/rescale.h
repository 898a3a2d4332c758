// Moving scale from a matrix's loudest inputs into its columns. The model computes the same, but loses less to
// rounding: those inputs no longer coarsen their neighbours when an engine rounds them, and the weights they meet are
// finer.
#pragma once

#include <set>
#include <string>

#include "engine/loaded_model.h"
#include "quantize/importance.h"

namespace infer {

/// The inverse goes into the norm or the gated product that makes the inputs. Of the matrices, only `free` ones change.
Checkpoint rescaled(const LoadedModel& model, const Importance& importance, const std::set<std::string>& free);

}  // namespace infer
