#include "quantize/fit.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/gpu_choice.h"
#include "engine/memory_use.h"
#include "engine/setup.h"

namespace infer {
namespace {

/// More bits than Q8_0's gain next to nothing, and are slower.
constexpr double kMostUsefulBits = 8.5;

struct Room {
  uint64_t bytes;
  bool is_on_gpu;
  std::string owner;
};

Room room_for(const EngineOptions& options) {
  uint64_t bytes = 0;
  std::vector<std::string> names;
  for (const GpuInfo& gpu : wanted_gpus(options)) {
    if (gpu.kind != GpuInfo::Kind::discrete) continue;
    bytes += gpu.bytes;
    names.push_back(gpu.name);
  }
  return names.empty() ? Room{total_memory(), false, "this machine"} : Room{bytes, true, join(names, " and ")};
}

}  // namespace

Budget fitting_budget(const LoadedModel& model, const EngineOptions& options) {
  const Room room = room_for(options);
  const size_t context =
      options.context_size != 0 ? options.context_size : std::min(kUsefulContext, model.network.context_length);
  constexpr uint64_t kGigabyte = 1'000'000'000;
  // For other programs, or for the driver and the screen.
  const uint64_t margin = room.is_on_gpu ? kGigabyte / 2 + room.bytes / 16 : std::min(room.bytes / 4, 8 * kGigabyte);
  const MemoryNeeds needs = memory_needs(model, {kDefaultBatch, 1});
  const uint64_t bytes = left_after(room.bytes, margin + needs.working + needs.cache(context));
  if (bytes == 0) {
    throw Error("a context of {} tokens takes {}, which leaves no room for weights in the {} of {}; give a smaller -c",
                context, human_bytes(needs.cache(context)), human_bytes(room.bytes), room.owner);
  }
  log::info("with a context of {} tokens, the {} of {} have room for a file of {}", context, human_bytes(room.bytes),
            room.owner, human_bytes(bytes));
  return {bytes, kMostUsefulBits};
}

}  // namespace infer
