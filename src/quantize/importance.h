// Importance matrices: the mean square of each input of each matrix.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/progress.h"
#include "graph/graph.h"
#include "quantize/machine.h"
#include "quantize/sequences.h"

namespace infer {

struct Importance {
  std::map<std::string, std::vector<float>> mean_squares;  ///< by tensor name; for a stack, expert after expert
  std::map<std::string, std::vector<float>> counts;  ///< of the tokens that each expert has seen, if measured here
  std::string dataset;
  size_t chunks = 0;
  size_t chunk_tokens = 0;  ///< 0 if not known
};

Importance measure_importance(const Graph& graph, const Sequences& text, Machine& machine, const Progress& progress);

/// With no text, the mean squares of a matrix's inputs as far as the norm before it shows them; or else nothing.
std::vector<float> guessed_squares(const Graph& graph, const std::string& matrix);

}  // namespace infer
