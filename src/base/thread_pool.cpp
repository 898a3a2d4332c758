#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace infer {
namespace {

constexpr uint64_t kOpen = uint64_t{1} << 20;  // the bits below count workers
constexpr uint64_t kSerial = kOpen << 1;

/// Long enough to bridge the sampling between two steps.
constexpr std::chrono::milliseconds kPatience(2);

/// Waits until `ready()`, or gives false when patience runs out. Yielding lets more threads than cores make progress.
bool spin_until(const auto& ready) {
  for (int i = 0; i < 200; ++i) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : shares_(threads) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}", threads, error.what());
  }
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(sleep_mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(size_t count, const void* work, Call call) {
  if (count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < count; ++index) call(work, index, 0);
    return;
  }
  work_ = work;
  call_ = call;
  for (size_t thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(count * thread / size(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / size();
  }
  state_ += kSerial + kOpen;
  if (sleepers_ > 0) {
    const std::lock_guard lock(sleep_mutex_);
    wake_.notify_all();
  }
  take_part(0);
  state_ -= kOpen;
  while (!spin_until([&] { return state_ % kOpen == 0; })) std::this_thread::sleep_for(std::chrono::microseconds(50));
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_part(size_t thread) {
  for (size_t turn = 0; turn < size(); ++turn) {
    Share& share = shares_[(thread + turn) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      try {
        if (index < share.end) call_(work_, index, thread);
      } catch (...) {
        keep_failure(index);
      }
    }
  }
}

void ThreadPool::keep_failure(size_t index) {
  const std::lock_guard lock(failure_mutex_);
  if (failure_ && failed_index_ < index) return;
  failure_ = std::current_exception();
  failed_index_ = index;
}

void ThreadPool::serve(size_t thread) {
  uint64_t seen = 0;
  const auto has_news = [&] { return state_ / kSerial != seen || stopping_; };
  while (!stopping_) {
    if (!spin_until(has_news)) {
      std::unique_lock lock(sleep_mutex_);
      ++sleepers_;
      wake_.wait(lock, has_news);
      --sleepers_;
    }
    const uint64_t entered = state_++;
    seen = entered / kSerial;
    if ((entered & kOpen) != 0) take_part(thread);
    --state_;
  }
}

}  // namespace infer
