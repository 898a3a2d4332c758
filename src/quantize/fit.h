// The largest file that runs within a machine's memory.
#pragma once

#include <string>

#include "engine/loaded_model.h"
#include "infer/engine.h"

namespace infer {

struct Room {
  uint64_t bytes;
  bool is_on_gpu;
  std::string owner;  ///< such as "this machine"
};

/// Of the discrete GPUs that the options lead to, or else of the machine. It is all that they have, and not what is
/// free now, so that a stopped run chooses the same size again.
Room room_for(const EngineOptions& options);

/// What that leaves for the weights, after the system's share, the engine's buffers and the cache of this context.
/// Throws if it leaves nothing.
uint64_t fitting_bytes(const LoadedModel& model, size_t context, const Room& room);

}  // namespace infer
