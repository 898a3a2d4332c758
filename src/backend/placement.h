// Dividing a model between the CPU and GPUs. These take the head, the last layers, and the embedding last of all.
#pragma once

#include <functional>
#include <set>

#include "backend/gpu.h"

namespace infer {

// A device is the index of a GPU, or one of these.
constexpr size_t kOnCpu = SIZE_MAX;
/// On the CPU, but on a GPU in the steps of Phase::offloaded. Such a node keeps nothing from step to step.
constexpr size_t kOffloaded = SIZE_MAX - 1;

struct Placement {
  std::vector<size_t> devices;  ///< by node
  size_t gpu_layers = 0;
  std::string obstacle;         ///< what kept some of the wanted layers on the CPU
  std::vector<GpuNeeds> needs;  ///< by GPU

  bool is_on_gpu(size_t node) const { return devices[node] < kOffloaded; }
  bool uses(size_t device) const { return std::ranges::count(devices, device) > 0; }
  bool uses_gpu() const { return std::ranges::min(devices) < kOffloaded; }
  Graph part(const Graph& graph, size_t device) const {
    return graph.part([&](size_t node) { return devices[node] == device; });
  }
};

struct Placer {
  const Graph& graph;
  BackendOptions options;
  std::function<bool(size_t layer)> keeps_experts_on_cpu;  ///< from 0; if it is empty, in no layer
  std::vector<double> shares = {1};                        ///< by GPU, of the bytes of their layers
  uint64_t largest_tensor = kLargestGpuTensor;

  /// The GPUs take the layers from `first` on, where the embedding is layer 0.
  Placement from_layer(size_t first) const;
  Placement last_layers(size_t count) const;
  /// As much as fits each GPU's bytes, with this many pages of cache.
  Placement within(const std::vector<uint64_t>& bytes, const ByKind<size_t>& pages) const;
  /// Offloads the CPU's products in the layers, with the ops around them that keep nothing.
  Placement with_offloading(Placement placement) const;
};

/// The bytes of all the matrices of an op.
uint64_t stored_bytes(const Op& op);

/// The names of the matrices and tables that the CPU does not read.
std::set<std::string> weights_only_on_gpu(const Graph& graph, const Placement& placement);

}  // namespace infer
