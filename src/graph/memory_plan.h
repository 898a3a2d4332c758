// Where each value lives in one arena. Values whose lifetimes do not meet share memory.
#pragma once

#include <vector>

#include "graph/backend.h"

namespace infer {

struct MemoryPlan {
  std::vector<size_t> offsets;  ///< by value, in floats; each is a multiple of 16
  size_t floats = 0;
};

/// No op's output overlaps one of its inputs.
MemoryPlan plan_memory(const Graph& graph, const BackendOptions& options);
/// For a backend that reads some values later than Graph::last_uses() says.
MemoryPlan plan_memory(const Graph& graph, const BackendOptions& options, std::vector<size_t> last_use);

}  // namespace infer
