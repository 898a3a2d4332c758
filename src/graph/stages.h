// The places where a graph can be cut, to run its parts apart.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace infer {

/// Consecutive nodes that need only one value from before them: a layer's attention, say, or the head.
struct Stage {
  size_t first, end;
  std::optional<Value> input;  ///< the first stage reads tokens instead
  Value output;
};

std::vector<Stage> stages_of(const Graph& graph);

}  // namespace infer
