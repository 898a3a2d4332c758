// What the CPU backend's stages share: kernels, threads, the values' memory, the cache and the present batch.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "base/memory.h"
#include "base/rounded_math.h"
#include "base/thread_pool.h"
#include "graph/backend.h"
#include "graph/memory_plan.h"
#include "kernels/cpu/kernels.h"

namespace infer::cpu {

/// A planned op: all that could be decided before the first step has been.
using Stage = std::function<void()>;

/// With this many tasks each, threads of different speeds finish at about the same time.
constexpr size_t kTasksPerThread = 8;

/// Working memory that stages use one after another. It grows to the largest need, and keeps no content when it does.
class Workspace {
 public:
  template <class T>
  T* get(size_t count) {
    if (count * sizeof(T) > bytes_) {
      buffer_ = Buffer(2 * count * sizeof(T));
      bytes_ = 2 * count * sizeof(T);
    }
    return buffer_.data<T>();
  }

 private:
  Buffer buffer_;
  size_t bytes_ = 0;
};

class ExpertStream;

struct Context {
  Context(const Graph& model, const BackendOptions& limits, const Kernels& table, ThreadPool& threads)
      : graph(model),
        options(limits),
        kernels(table),
        pool(threads),
        plan(plan_memory(model, limits)),
        arena(plan.floats * sizeof(float)) {}

  /// Rounding costs most accuracy just before the logits, and gains least there, where few rows are left.
  ProductKernel product(Encoding encoding, Value input) const {
    return choose_product(kernels, encoding, options.may_round_to_bf16 && !graph.shape(input).selected);
  }

  size_t rows(Value value) const { return rows_of(graph.shape(value), *batch); }

  float* row(Value value, size_t number = 0) const {
    return arena.data<float>() + plan.offsets[index(value)] + number * graph.width(value);
  }

  /// Calls work(item) for items that each go over `floats` numbers, in runs that are worth handing to another thread.
  void for_each_run(size_t count, size_t floats, const auto& work) {
    constexpr size_t kFloatsInRun = 8192;
    const size_t run = divide_up(kFloatsInRun, floats);
    pool.for_each(divide_up(count, run), [&](size_t task, size_t /*thread*/) {
      for (size_t item = task * run; item < std::min(count, (task + 1) * run); ++item) work(item);
    });
  }

  void for_each_row(Value value, const auto& work) { for_each_run(rows(value), graph.width(value), work); }

  /// While planning, for computing weights. `pool` may be in another backend's step meanwhile.
  ThreadPool& loaders() const { return loading_pool ? *loading_pool : loading_pool.emplace(pool.size()); }

  /// While planning. Gives the part's offset.
  size_t add_to_page(PageKind kind, size_t bytes) { return options.add_to_page(page_bytes[kind], round_up(bytes, 64)); }

  const Graph& graph;
  const BackendOptions options;
  const Kernels& kernels;
  ThreadPool& pool;
  mutable std::optional<ThreadPool> loading_pool;
  const MemoryPlan plan;
  const Buffer arena;
  Workspace shared;      ///< for what all threads read
  Workspace per_thread;  ///< for equal private parts

  ByKind<size_t> page_bytes{};
  ByKind<std::vector<std::byte*>> pages;
  std::map<Value, size_t> cached_keys;  ///< where each lies in its pages

  ExpertStream* stream = nullptr;  ///< if the experts do not fit in memory

  const Batch* batch = nullptr;
  std::vector<size_t> positions;  ///< of each row
};

constexpr Nonlinearity nonlinearity(Activation activation) { return static_cast<Nonlinearity>(activation); }
static_assert(nonlinearity(Activation::bounded) == Nonlinearity::bounded);

inline float softplus(float x) { return std::max(x, 0.0F) + math::log1p(math::exp(-std::abs(x))); }

inline const float* data_or_null(const std::vector<float>& numbers, size_t first = 0) {
  return numbers.empty() ? nullptr : &numbers[first];
}

Stage plan_stage(const Route& op, Context& context);
Stage plan_stage(const ExpertMatmul& op, Context& context);
Stage plan_stage(const Convolution& op, Context& context);
Stage plan_stage(const LinearAttention& op, Context& context);
Stage plan_stage(const Pool& op, Context& context);
Stage plan_stage(const NgramEmbed& op, Context& context);
Stage plan_stage(const Matmul& op, Context& context);
Stage plan_stage(const GatedMatmul& op, Context& context);
Stage plan_stage(const Attention& op, Context& context);
Stage plan_stage(const Indexer& op, Context& context);
Stage plan_stage(const SparseAttention& op, Context& context);
Stage plan_stage(const MixStreams& op, Context& context);
Stage plan_stage(const DotStreams& op, Context& context);
Stage plan_stage(const Softmax& op, Context& context);

}  // namespace infer::cpu
