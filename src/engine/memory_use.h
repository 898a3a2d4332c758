// What a model needs of the machine's memory, and what is read from the disk if that is short.
#pragma once

#include <string>

#include "engine/loaded_model.h"
#include "graph/backend.h"

namespace infer {

/// A model fits if it leaves room for this context, unless a shorter one is asked for.
constexpr size_t kUsefulContext = 8192;

/// In bytes.
struct MemoryNeeds {
  uint64_t weights;  ///< without the tables that stay on the disk
  uint64_t experts;  ///< of the weights, those that can be streamed from their file
  uint64_t working;
  uint64_t cache_per_token;
  uint64_t cache_per_sequence;

  uint64_t cache(size_t tokens) const { return cache_per_sequence + tokens * cache_per_token; }
};

MemoryNeeds memory_needs(const LoadedModel& model, const BackendOptions& options);
/// Of a part of a model, whose weights take this much.
MemoryNeeds memory_needs(const Graph& part, uint64_t weights, const BackendOptions& options);
/// Of the experts that lie in a mapped file.
uint64_t streamable_bytes(const Graph& graph);
/// Throws if the experts that the CPU must copy, since their file has them in another form, take more than this.
void refuse_copies_beyond(const Graph& graph, uint64_t bytes);

/// How a model runs in the memory that there is.
struct MemoryFit {
  uint64_t needed;
  uint64_t available;
  uint64_t experts = 0;       ///< that are streamed
  uint64_t kept_experts = 0;  ///< of those, how much stays in memory
  uint64_t cache = 0;         ///< the room that streaming leaves for the KV cache
  bool is_slow = false;       ///< what cannot be streamed does not fit either

  bool fits() const { return needed <= available; }
  /// What a cache of the default size may take while experts stream.
  uint64_t most_cache() const { return available / 8; }
  /// For one that does not fit. It follows the words "the model".
  std::string describe() const;
};

/// The KV cache of a model that does not fit takes at most `cache_size`; zero asks for the default.
MemoryFit fit_memory(const MemoryNeeds& needs, uint64_t available, size_t context, uint64_t cache_size = 0);

}  // namespace infer
