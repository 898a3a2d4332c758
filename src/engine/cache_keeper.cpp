#include "engine/cache_keeper.h"

#include "engine/page_identity.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// A smaller cache is not worth a thread that watches the memory.
constexpr uint64_t kWatchedBytes = 16 << 20;
/// How fast a core at its best goes through the weights for a prompt, counting them once for each token.
constexpr double kPrefillBytesPerSecond = 2e11;
/// A GPU of the middle range is about as fast as this many.
constexpr size_t kCoresOfGpu = 64;

}  // namespace

CacheKeeper::CacheKeeper(const LoadedModel& model, const Setup& setup, Gauge available)
    : setup_(setup),
      available_(std::move(available)),
      available_at_first_(available_()),
      share_(setup.resources(), setup.use) {
  const EngineOptions& options = setup.options;
  if (!options.disk_cache.empty()) {
    const auto identity = [&model, &setup] { return page_identity(model, setup.options, setup.gpu_arithmetic); };
    const size_t cores =
        options.gpu_layers == model.network.graph.layers() && setup.has_phases ? kCoresOfGpu : options.threads;
    const double seconds = matrix_bytes(model.network.graph) / (kPrefillBytesPerSecond * cores);
    disk_.emplace(DiskCache::Options{options.disk_cache, options.disk_cache_size, identity, seconds});
  }
  reset();
}

CacheKeeper::~CacheKeeper() {
  {
    const std::scoped_lock closing(watch_mutex_);
    is_closing_ = true;
  }
  is_closing_bell_.notify_one();
  if (watch_.joinable()) watch_.join();
}

void CacheKeeper::reset() {
  if (disk_) disk_->cancel_writes();
  for (const PageKind kind : kPageKinds) {
    for (size_t page = 0; page < reserved_[kind]; ++page) discard(kind, page);
  }
  cache_.emplace(setup_.cache_shape, setup_.cache_limits, static_cast<PageMemory&>(*this), disk_ ? &*disk_ : nullptr);
}

bool CacheKeeper::reserve(const ByKind<size_t>& counts, bool are_needed) {
  constexpr size_t kLeftForOtherWork = 32 << 20;
  const bool has_memory = has_memory_for([&] {
    const Buffer held_back(are_needed ? kLeftForOtherWork : kLeftForOthers);
    setup_.backend->reserve_pages(counts);
    reserved_ = counts;
  });
  if (!has_memory || watch_.joinable() || setup_.options.device != "cpu") return has_memory;
  try {
    if (setup_.cache_limits.bytes_of(counts) >= kWatchedBytes) watch_ = std::thread([this] { watch_memory(); });
  } catch (const std::system_error&) {  // the system has no room for a thread, so the next growth tries again
  }
  return true;
}

std::unique_lock<std::mutex> CacheKeeper::lock() {
  std::unique_lock held(mutex_);
  const std::scoped_lock watching(watch_mutex_);
  obey_reading();
  return held;
}

/// With both locks held.
void CacheKeeper::obey_reading() {
  share_.set_cache_bytes(cache_->bytes());
  const std::optional<uint64_t> available = std::exchange(reading_, std::nullopt);
  if (!available) return;
  const Resources::Use all = setup_.resources().total();
  // Mapped weights count as available, though they are needed.
  const uint64_t least_available = std::min(all.mapped + kLeftForOthers, available_at_first_ / 2);
  cache_->set_ceiling(std::min(left_after(cache_->bytes() + *available, least_available),
                               left_after(setup_.resources().budget, all.weights + all.cache - cache_->bytes())));
  share_.set_cache_bytes(cache_->bytes());
}

/// While the engine is idle this thread shrinks the cache; otherwise the engine's next step does.
void CacheKeeper::watch_memory() {
  std::unique_lock watching(watch_mutex_);
  while (!is_closing_bell_.wait_for(watching, std::chrono::milliseconds(500), [&] { return is_closing_; })) {
    has_memory_for([&] {
      reading_ = available_();
      if (const std::unique_lock held(mutex_, std::try_to_lock); held) obey_reading();
    });
  }
}

}  // namespace infer
