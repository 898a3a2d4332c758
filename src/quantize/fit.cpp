#include "quantize/fit.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/gpu_choice.h"
#include "engine/memory_use.h"
#include "engine/setup.h"

namespace infer {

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

uint64_t fitting_bytes(const LoadedModel& model, size_t context, const Room& room) {
  constexpr uint64_t kGigabyte = 1'000'000'000;
  // For other programs, or for the driver and the screen.
  const uint64_t margin = room.is_on_gpu ? kGigabyte / 2 + room.bytes / 16 : std::min(room.bytes / 4, 8 * kGigabyte);
  const MemoryNeeds needs = memory_needs(model, {kDefaultBatch, 1});
  const uint64_t bytes = left_after(room.bytes, margin + needs.working + needs.cache(context));
  if (bytes > 0) return bytes;
  throw Error("a context of {} tokens takes {}, which leaves no room for weights in the {} of {}; give a smaller -c",
              context, human_bytes(needs.cache(context)), human_bytes(room.bytes), room.owner);
}

}  // namespace infer
