// Turning an engine's options into a backend and a cache limit.
#pragma once

#include <memory>

#include "cache/cache_shape.h"
#include "cache/page_pool.h"
#include "engine/loaded_model.h"
#include "engine/resources.h"
#include "graph/backend.h"
#include "infer/engine.h"

namespace infer {

constexpr size_t kDefaultBatch = 512;
/// A row of logits can be a megabyte, and this many rows already run near full speed and hold the longest draft.
constexpr size_t kMostOutputs = 72;

struct Setup {
  EngineOptions options;  ///< with every default filled in
  Runtime runtime;        ///< that of the options, or one of its own
  std::unique_ptr<Backend> backend;
  size_t most_outputs;            ///< rows of logits in a step
  size_t longest_short_sequence;  ///< past which LongRoPE takes its long factors
  CacheShape cache_shape;
  CacheLimits cache_limits;
  bool cache_limits_context;
  uint64_t cache_room = 0;  ///< beside experts that stream, the most that a default cache may take
  Resources::Use use;       ///< at first

  BackendOptions limits() const;
  Resources& resources() const { return resources_of(runtime); }
};

/// By its name among the options.
CacheEncoding cache_encoding(const std::string& name);

/// It leaves to the runtime's other models what they have taken.
Setup set_up(const LoadedModel& model, EngineOptions options);

}  // namespace infer
