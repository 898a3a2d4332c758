#include "base/thread_pool.h"

#include <chrono>
#include <numeric>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace infer {
namespace {

using Clock = std::chrono::steady_clock;

/// Longer than the sampling between two steps, and than a time slice. A thread that sleeps on a busy machine tends to
/// wake on the core of another.
constexpr std::chrono::milliseconds kPatience(10);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void ThreadPool::Bell::wait(const auto& ready) {
  for (int i = 0; i < 200; ++i) {
    if (ready()) return;
    relax();
  }
  // Yielding lets more threads than cores make progress.
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline; std::this_thread::yield()) {
    if (ready()) return;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  rung_.wait(lock, ready);
  --sleepers_;
}

void ThreadPool::Bell::ring() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  rung_.notify_all();
}

ThreadPool::ThreadPool(size_t threads) : shares_(threads) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}", threads, error.what());
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  begun_.ring();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(size_t count, const void* work, Call call) {
  if (count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < count; ++index) call(work, index, 0);
    return;
  }
  work_ = work;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto start_of = [&](size_t thread) { return static_cast<uint32_t>(divide_up(count * thread, size())); };
  for (size_t thread = 0; thread < size(); ++thread) {
    shares_[thread].dealt.store({start_of(thread), start_of(thread + 1)}, std::memory_order_release);
  }
  ++loops_;
  begun_.ring();
  take_part(0);
  finished_.wait([&] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_part(size_t thread) {
  work_through(shares_[thread].dealt, thread);
  while (take_over(thread)) work_through(shares_[thread].taken, thread);
}

void ThreadPool::work_through(std::atomic<Run>& run, size_t thread) {
  size_t calls = 0;
  for (Run left = run; left.next < left.end;) {
    if (!run.compare_exchange_weak(left, {left.next + 1, left.end})) continue;
    try {
      call_(work_, left.next, thread);
    } catch (...) {
      keep_failure(left.next);
    }
    ++calls;
    left = run;
  }
  if (calls > 0 && (unfinished_ -= calls) == 0) finished_.ring();
}

/// Moves half of the longest run to this thread, unless all are empty.
bool ThreadPool::take_over(size_t thread) {
  while (true) {
    std::atomic<Run>* longest = nullptr;
    Run left{};
    for (size_t turn = 1; turn < size(); ++turn) {
      Share& share = shares_[(thread + turn) % size()];
      for (std::atomic<Run>* run : {&share.dealt, &share.taken}) {
        if (const Run seen = *run; seen.end - seen.next > left.end - left.next)
          std::tie(longest, left) = std::pair(run, seen);
      }
    }
    if (longest == nullptr) return false;
    const uint32_t middle = std::midpoint(left.next, left.end);
    if (longest->compare_exchange_strong(left, {left.next, middle})) {
      shares_[thread].taken = {middle, left.end};
      return true;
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
  for (uint64_t seen = 0; !stopping_; take_part(thread)) {
    begun_.wait([&] { return loops_ != seen || stopping_; });
    seen = loops_;
  }
}

}  // namespace infer
