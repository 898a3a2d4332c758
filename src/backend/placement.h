// Dividing a model between the CPU and a GPU. The GPU takes the head, the last layers, and the embedding last of all.
#pragma once

#include <functional>

#include "backend/gpu.h"
#include "graph/stages.h"

namespace infer {

struct Placement {
  struct Run {
    Stage nodes;
    bool is_on_gpu;
  };

  std::vector<Run> runs;
  size_t layers = 0;
  size_t gpu_layers = 0;  ///< wholly or in part
  std::string obstacle;   ///< what kept some of the wanted part on the CPU
  GpuNeeds needs{};

  bool uses_gpu() const { return runs.size() > 1 || runs.front().is_on_gpu; }
};

Placement place_layers(const Graph& graph, const BackendOptions& options, size_t gpu_layers);
/// As much as fits, with this many pages of cache.
Placement place_within(const Graph& graph, const BackendOptions& options, uint64_t bytes, size_t pages);

using BackendMaker = std::function<std::unique_ptr<Backend>(const Graph& part, bool is_on_gpu)>;

/// Each run gets a backend of its own, and hands its last value to the next.
std::unique_ptr<Backend> make_split_backend(const Graph& graph, const Placement& placement, const BackendMaker& make);

}  // namespace infer
