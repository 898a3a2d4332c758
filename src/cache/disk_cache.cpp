#include "cache/disk_cache.h"

#include <algorithm>
#include <utility>

#include "base/at_exit.h"
#include "base/log.h"
#include "base/machine.h"

namespace infer {

DiskCache::~DiskCache() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

bool DiskCache::open() {
  std::call_once(opening_, [&] {
    log::Level level = log::Level::warning;
    try {
      files_.prepare();
      level = log::Level::debug;  // a fault of the model is reported by its next step
      identity_ = options_.identity();
    } catch (const std::exception& error) {
      log::write(level, str("the disk cache is not used: {}", error.what()));
    }
  });
  return identity_ && std::chrono::steady_clock::now() >= paused_until_.load();
}

Digest DiskCache::name_of(const Page& page) const {
  return chained(chained(*identity_, std::span(page.entry)), std::span(&page.kind, 1));
}

bool DiskCache::keeps_up(double seconds, size_t tokens) {
  constexpr double kPatience = 3;  // for a disk that has to wake up
  constexpr std::chrono::minutes kPause(10);
  if (seconds <= kPatience + static_cast<double>(tokens) * options_.seconds_per_token) return true;
  log::info("the disk cache is slower than computing, so it is not used for {} minutes", kPause.count());
  paused_until_ = std::chrono::steady_clock::now() + kPause;
  return false;
}

void DiskCache::write_later(const Page& page, PageContent content, Time used) {
  const std::scoped_lock lock(mutex_);
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { write_all(); });
  } catch (const std::system_error&) {
    return;  // the system has no room for a thread
  }
  if (const auto place = places_.find(page); place != places_.end()) {
    place->second->used = std::max(place->second->used, used);
  } else {
    places_[page] = waiting_.insert(waiting_.end(), {page, std::move(content), used});
  }
  has_changed_.notify_all();
}

void DiskCache::cancel_write(const Page& page) {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return !being_copied_ || being_copied_->entry != page.entry; });
  if (const auto place = places_.extract(page)) waiting_.erase(place.mapped());
}

void DiskCache::cancel_writes() {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return !being_copied_; });
  places_.clear();
  waiting_.clear();
}

/// The lock is not held while the disk is used, so the write may be cancelled until its page has been copied.
void DiskCache::write_first(std::unique_lock<std::mutex>& lock) {
  const Write first = waiting_.front();
  lock.unlock();
  if (open() && !std::exchange(has_trimmed_, true)) files_.trim(options_.most_bytes, 0, first.used);
  const bool is_wanted = open() && !files_.touch(name_of(first.page), first.used) &&
                         files_.make_room(first.content.bytes, options_.most_bytes, first.used);
  if (is_wanted) copy_.resize(first.content.bytes);
  lock.lock();
  const auto place = places_.extract(first.page);
  if (!place) return;
  const Write write = *place.mapped();  // the page may have been evicted and computed again meanwhile
  waiting_.erase(place.mapped());
  if (!is_wanted) return;

  being_copied_ = write.page;
  lock.unlock();
  {
    const AtExit copied([&] {  // even if the page's device is lost
      const std::scoped_lock again(mutex_);
      being_copied_.reset();
      has_changed_.notify_all();
    });
    write.content.read(copy_.data());
  }
  files_.write(name_of(write.page), copy_, write.used);
}

void DiskCache::write_all() {
  run_in_background();
  while (true) {
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock, [&] { return is_closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    try {
      write_first(lock);
    } catch (const std::exception& error) {
      if (lock) lock.unlock();
      cancel_writes();
      if (!std::exchange(has_warned_, true)) log::warning("a prompt was not saved in the disk cache: {}", error.what());
    }
  }
}

}  // namespace infer
