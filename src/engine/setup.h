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
constexpr size_t kMostOutputs = kLargestDecodeStep;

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

  // With a GPU
  bool has_phases = false;               ///< generated tokens round otherwise than a prompt's
  size_t offloaded_block = 0;            ///< if not zero, a prompt's whole blocks of so many tokens are offloaded
  bool is_exact = true;                  ///< a token's bits do not depend on the rest of its step
  std::string gpu_arithmetic;            ///< all that shapes those bits
  std::unique_ptr<Backend> mtp_backend;  ///< for the model's MTP head, if there is room

  BackendOptions limits() const;
  Resources& resources() const { return resources_of(runtime); }
};

/// The most rows in a step of an MTP head.
constexpr size_t kMtpRows = 128;
inline BackendOptions mtp_limits(const BackendOptions& target) {
  return {kMtpRows, 1, target.cache, target.may_round_to_bf16};
}

/// By its name among the options.
CacheEncoding cache_encoding(const std::string& name);

/// It leaves to the runtime's other models what they have taken.
Setup set_up(const LoadedModel& model, EngineOptions options);

}  // namespace infer
