// A setup's cache: its pages in the backend, its tier on disk, and a watch on the machine's memory.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "cache/page_cache.h"
#include "engine/setup.h"

namespace infer {

class CacheKeeper final : PageMemory {
 public:
  /// The bytes of memory that the machine has available. Any thread may ask.
  using Gauge = std::function<uint64_t()>;

  /// The model and the setup must outlive it.
  CacheKeeper(const LoadedModel& model, const Setup& setup, Gauge available);
  CacheKeeper(const CacheKeeper&) = delete;
  CacheKeeper& operator=(const CacheKeeper&) = delete;
  ~CacheKeeper() override;

  /// The cache, and the backend's pages, may be used only while this lock is held.
  [[nodiscard]] std::unique_lock<std::mutex> lock();
  PageCache& cache() { return *cache_; }
  /// Starts with an empty cache in memory.
  void reset();

 private:
  bool reserve(const ByKind<size_t>& counts, bool are_needed) override;
  void copy(PageKind kind, uint32_t from, uint32_t to) override { setup_.backend->copy_page(kind, from, to); }
  void discard(PageKind kind, uint32_t page) override { setup_.backend->discard_page(kind, page); }
  PageContent content(PageKind kind, uint32_t page) override { return setup_.backend->page_content(kind, page); }

  void watch_memory();
  void obey_reading();

  const Setup& setup_;
  Gauge available_;
  uint64_t available_at_first_;
  Resources::Share share_;
  ByKind<size_t> reserved_{};
  std::optional<DiskCache> disk_;
  std::optional<PageCache> cache_;
  std::mutex mutex_;

  std::mutex watch_mutex_;  ///< for the rest
  std::condition_variable is_closing_bell_;
  bool is_closing_ = false;
  std::optional<uint64_t> reading_;  ///< the latest, until it is obeyed
  std::thread watch_;
};

}  // namespace infer
