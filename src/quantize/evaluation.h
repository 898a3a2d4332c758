// How well a model predicts a text, and how far it is from another. As in llama.cpp, chunks are evaluated apart, and
// the tokens after the middle of each are scored, so the figures compare.
#pragma once

#include <optional>

#include "base/progress.h"
#include "infer/engine.h"
#include "quantize/machine.h"
#include "quantize/sequences.h"

namespace infer {

struct Evaluation {
  struct Divergence {
    double mean;
    double percentile_99;
    double top_agreement;  ///< from 0 to 1
  };

  double perplexity;
  size_t tokens;  ///< that were scored
  std::optional<Divergence> divergence;
};

/// `reference` may be null, and has the same vocabulary otherwise. Chunks have at least three tokens.
Evaluation evaluate(Engine& engine, Engine* reference, const Sequences& chunks, const Progress& progress);

/// The same figures, with no more than a stage of either model in memory.
Evaluation evaluate_by_stages(const LoadedModel& model, const LoadedModel& reference, const Sequences& chunks,
                              Machine& machine, const Progress& progress);

}  // namespace infer
