#include "base/machine.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace infer {

void warn_if_memory_is_short(std::string_view what, uint64_t needed) {
  const uint64_t available = available_memory();
  if (needed <= available) return;
  log::warning("{} needs {} of memory, but only {} is available, so this may be very slow; try a smaller model", what,
               human_bytes(needed), human_bytes(available));
}

size_t threads_or_default(size_t threads) {
  constexpr size_t kMostThreads = 1024;
  if (threads > kMostThreads) throw UsageError("the number of threads is {}; the most is {}", threads, kMostThreads);
  return threads != 0 ? threads : std::min<size_t>(usable_cores(), kMostThreads);
}

}  // namespace infer
