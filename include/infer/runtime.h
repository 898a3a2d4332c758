// Threads and memory that several engines share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "infer/model.h"

namespace infer {

/// A zero chooses the default.
struct RuntimeOptions {
  size_t threads = 0;   ///< the physical cores, within affinity and container quota
  uint64_t memory = 0;  ///< bytes for all engines' weights and KV caches; what the machine has available
};

class Resources;

/// Engines with the same runtime take their steps in turn, on one pool of threads, and their KV caches leave room for
/// each other's weights. Each engine may have a thread of its own. Copies share everything.
/// A step first waits for its turn, even if it is abandoned. So a request's callback must not step another such engine.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});

  size_t threads() const;
  /// Whether an engine for this model would fit in memory beside those that exist.
  bool has_room_for(const Model& model) const;

 private:
  friend Resources& resources_of(const Runtime& runtime) { return *runtime.resources_; }

  std::shared_ptr<Resources> resources_;
};

}  // namespace infer
