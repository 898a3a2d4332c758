// Turning an engine's options into a backend and a cache limit.
#pragma once

#include <memory>

#include "cache/page_cache.h"
#include "engine/loaded_model.h"
#include "graph/backend.h"
#include "infer/engine.h"

namespace infer {

constexpr size_t kDefaultBatch = 512;
/// A row of logits can be a megabyte, and this many rows already run near full speed.
constexpr size_t kMostOutputs = 64;

struct Setup {
  EngineOptions options;  ///< with every default filled in
  std::unique_ptr<Backend> backend;
  size_t most_outputs;            ///< rows of logits in a step
  size_t longest_short_sequence;  ///< past which LongRoPE takes its long factors
  CacheShape cache_shape;
  ByKind<size_t> most_pages;
  bool cache_limits_context;
  uint64_t promised_gpu_bytes = 0;  ///< that the cache may still grow into

  /// It has the backend reserve each page that it may hand out.
  PageCache new_cache() const;
  BackendOptions limits() const;
};

/// It leaves `promised_gpu_bytes` to another setup.
Setup set_up(const LoadedModel& model, EngineOptions options, uint64_t promised_gpu_bytes = 0);

}  // namespace infer
