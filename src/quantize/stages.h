// Cutting a graph into pieces, so that calibration holds only one piece's values and statistics.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace infer {

/// Consecutive nodes of one layer.
struct Stage {
  size_t first, end;
  size_t layer;
  std::vector<Value> inputs;   ///< all that are made before it and read in it or later; the first stage has none
  std::vector<Value> outputs;  ///< the next stage's inputs, or else the graph's result

  /// Its nodes before this one.
  Stage until(size_t node) const { return {first, node, layer, inputs}; }
};

/// The embedding, each layer, and the head.
std::vector<Stage> layers_of(const Graph& graph);

/// The same, cut again wherever no more is alive than at the layer's start: between attention and feed-forward, say.
std::vector<Stage> stages_of(const Graph& graph);

/// Whether the value may hold the numbers of chosen experts or groups, which must stay exact.
bool makes_choice(const Graph& graph, Value value);

}  // namespace infer
