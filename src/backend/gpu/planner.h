// From a graph to the launches of a step, the same for every API.
#pragma once

#include <functional>
#include <map>

#include "backend/gpu/constants.h"
#include "backend/gpu/step.h"
#include "graph/memory_plan.h"

namespace infer::gpu {

/// Adds one node's launches.
using Stage = std::function<void(const Step& step, std::vector<Launch>& launches)>;

class Planner {
 public:
  /// Uploads the weights. Without a device, it only counts bytes.
  Planner(const Graph& graph, const BackendOptions& options, Device* device);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  uint64_t fixed_bytes() const { return constants_.bytes() + working_bytes_; }
  size_t page_bytes() const { return page_bytes_; }
  size_t most_rows(Value value) const;
  const std::vector<const Rotation*>& rotations() const { return rotations_; }
  Address address(Value value) const { return working_.address + sizeof(float) * plan_.offsets[index(value)]; }

  void add_launches(size_t node, const Step& step, std::vector<Launch>& launches) const;

 private:
  /// Memory that a node uses between its own launches.
  enum Scratch { prepared, token_scales, queries, partials, kScratches };
  struct ProductPlan;

  /// The op that makes the value, if that is left to the one node that reads it.
  template <class Maker>
  const Maker* fused(Value value) const {
    const auto found = fused_.find(value);
    return found == fused_.end() ? nullptr : std::get_if<Maker>(&graph_.nodes()[found->second].op);
  }

  /// Gives the last use of each value.
  std::vector<size_t> fuse();
  void need(Scratch scratch, size_t bytes) { scratch_bytes_[scratch] = std::max(scratch_bytes_[scratch], bytes); }
  Address address(Scratch scratch) const { return working_.address + scratch_offsets_[scratch]; }
  Address address(const std::optional<Value>& value) const { return value ? address(*value) : 0; }
  Preparation preparation(const Norm& norm);

  Stage plan(const Embed& op);
  Stage plan(const Norm& op);
  Stage plan(const SelectRows& op);
  // In products.cpp
  Stage plan(const Matmul& op);
  Stage plan(const GatedMatmul& op);
  Stage plan_products(Value input, std::span<const Matmul::Projection> projections, bool is_gated);
  void add_products(const ProductPlan& plan, size_t tokens, std::vector<Launch>& launches) const;
  // In attention.cpp
  Stage plan(const Rope& op);
  Stage plan(const Attention& op);

  const Graph& graph_;
  BackendOptions options_;
  Traits traits_;
  Constants constants_;
  std::map<Value, size_t> fused_;  ///< the node that makes each
  MemoryPlan plan_;
  std::vector<Stage> stages_;
  std::vector<const Rotation*> rotations_;
  std::array<size_t, kScratches> scratch_bytes_{};
  std::array<size_t, kScratches> scratch_offsets_{};
  size_t working_bytes_ = 0;
  Memory working_;  ///< the values, and then the scratches
  size_t page_bytes_ = 0;
};

}  // namespace infer::gpu
