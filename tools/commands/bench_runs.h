// Timing an engine, for `infer bench`.
#pragma once

#include "base/json.h"
#include "infer/engine.h"
#include "library/residence.h"

namespace infer::cli {

/// Evaluates `prompt` tokens, or generates `generated`, after `depth` that are in the cache.
struct BenchTest {
  size_t prompt, generated, depth;
};

struct BenchPlan {
  std::vector<BenchTest> tests;
  size_t repetitions = 5;
  bool json = false;
  bool all_logits = false;
  bool profile = false;
  Residence residence;
};

/// Prints each result as it comes, unless JSON is wanted.
Json run_bench(const Model& mapped, EngineOptions options, const BenchPlan& plan, std::optional<double> copy_rate = {});

}  // namespace infer::cli
