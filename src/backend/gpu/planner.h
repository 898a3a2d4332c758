// From a graph to the launches of a step, the same for every API.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "backend/gpu/bundle.h"
#include "backend/gpu/constants.h"
#include "backend/gpu/step.h"
#include "base/memory.h"
#include "graph/memory_plan.h"

namespace infer::gpu {

/// Adds one node's launches.
using Stage = std::function<void(const Step& step, std::vector<Launch>& launches)>;

constexpr uint number_of(Activation activation) { return static_cast<uint>(activation); }
static_assert(number_of(Activation::bounded) == kBounded);

constexpr uint cache_number(CacheEncoding cache) {
  return cache == CacheEncoding::q8 ? kByteCache : cache == CacheEncoding::f32 ? kFloatCache : kHalfCache;
}

/// For the kernels in which a thread takes one number.
constexpr size_t kNumbersInWorkgroup = 256;

class Planner {
 public:
  /// Gives the weights to `constants`, which outlives it. Without a device, it only counts bytes.
  Planner(const Graph& graph, const BackendOptions& options, Device* device, Constants& constants);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  uint64_t working_bytes() const { return working_bytes_; }
  const ByKind<size_t>& page_bytes() const { return page_bytes_; }
  size_t most_rows(Value value) const { return options_.most_rows(graph_.shape(value)); }
  const std::vector<const RopeParameters*>& ropes() const { return ropes_; }
  Address address(Value value) const { return working_.address + sizeof(float) * plan_.offsets[index(value)]; }

  void add_launches(size_t node, const Step& step, std::vector<Launch>& launches) const;

 private:
  /// Memory that a node uses between its own launches.
  enum Scratch { prepared, token_scales, queries, partials, expert_results, queue, kScratches };
  struct ProductPlan;
  struct ExpertPlan;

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
  uint width(Value value) const { return graph_.width(value); }
  Preparation preparation(const Norm& norm);
  /// Gives the part's offset.
  uint add_to_page(PageKind kind, size_t bytes) { return options_.add_to_page(page_bytes_[kind], round_up(bytes, 16)); }

  Stage plan(const Embed& op);
  static Stage plan(const NgramEmbed& op);
  Stage plan(const Norm& op);
  Stage plan(const Elementwise& op);
  Stage plan(const SelectColumns& op);
  Stage plan(const SelectRows& op);
  // In experts.cpp
  Stage plan(const Route& op);
  Stage plan(const ExpertMatmul& op);
  Experts upload(std::span<const Linear> stack);
  void add_streamed_experts(const ExpertPlan& plan, size_t slots, std::vector<Launch>& launches) const;
  void add_grouped_experts(const ExpertPlan& plan, size_t tokens, bool takes_floats,
                           std::vector<Launch>& launches) const;
  void add_queued_experts(const ExpertPlan& plan, size_t tokens, const Method& method,
                          std::vector<Launch>& launches) const;
  // In recurrent.cpp
  Stage plan(const Convolution& op);
  Stage plan(const LinearAttention& op);
  Stage plan(const Pool& op);
  // In streams.cpp
  Stage plan(const MixStreams& op);
  Stage plan(const DotStreams& op);
  Stage plan(const Softmax& op);
  StreamRows rows_of(const Streams& streams) const;
  // In sparse_attention.cpp
  Stage plan(const Indexer& op);
  Stage plan(const SparseAttention& op);
  CachedRows add_rows(PageKind kind, uint cache, size_t heads, size_t size, size_t group);
  Launch keeping(uint cache, const CachedRows& rows, Value heads, size_t size, const Step& step) const;
  // In products.cpp
  Stage plan(const Matmul& op);
  Stage plan(const GatedMatmul& op);
  Stage plan_products(Value input, std::span<const Matmul::Projection> projections, bool is_gated);
  void add_products(const ProductPlan& plan, const StepShape& shape, std::vector<Launch>& launches) const;
  // In attention.cpp
  Stage plan(const Rope& op);
  Stage plan(const Attention& op);
  Value source_of(Value heads) const;
  /// Makes room for the partial results of so many splits in decoding, and of one otherwise.
  void need_partials(size_t splits, size_t query_heads, size_t padded_size);

  const Graph& graph_;
  BackendOptions options_;
  Traits traits_;
  Constants& constants_;
  std::map<Value, size_t> fused_;  ///< the node that makes each
  MemoryPlan plan_;
  std::vector<Stage> stages_;
  std::vector<const RopeParameters*> ropes_;
  std::array<size_t, kScratches> scratch_bytes_{};
  std::array<size_t, kScratches> scratch_offsets_{};
  size_t working_bytes_ = 0;
  Memory working_;  ///< the values, and then the scratches
  ByKind<size_t> page_bytes_{};
  std::map<Value, uint> cached_keys_;  ///< where each lies in its pages
};

}  // namespace infer::gpu
