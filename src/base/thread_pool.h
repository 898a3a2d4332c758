// Threads that share out loops. They spin briefly between loops, then sleep.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace infer {

class ThreadPool {
 public:
  /// The caller of for_each() counts as one of the threads.
  explicit ThreadPool(size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  size_t size() const { return shares_.size(); }

  /// Calls work(index, thread) for each index below `count`, which is below 2^32. A thread walks its own run of indices
  /// in order, then takes over the back half of another's, so one that is slow or not scheduled holds nobody up. If
  /// calls throw, the exception of the lowest index is thrown here, whatever the number of threads.
  template <class Work>
  void for_each(size_t count, const Work& work) {
    run(count, &work,
        [](const void* given, size_t index, size_t thread) { (*static_cast<const Work*>(given))(index, thread); });
  }

 private:
  using Call = void (*)(const void* work, size_t index, size_t thread);

  struct alignas(8) Run {
    uint32_t next, end;
  };

  /// A thread may use a loop's work only while it holds an index that it took from a run.
  struct alignas(128) Share {
    std::atomic<Run> dealt;  ///< filled by the caller
    std::atomic<Run> taken;  ///< filled by its own thread
  };

  /// What threads wait at: they spin, then yield, then sleep.
  class Bell {
   public:
    void wait(const auto& ready);
    /// After a change that `ready` may look at.
    void ring();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable rung_;
  };

  void run(size_t count, const void* work, Call call);
  void take_part(size_t thread);
  void work_through(std::atomic<Run>& run, size_t thread);
  bool take_over(size_t thread);
  void keep_failure(size_t index);
  void serve(size_t thread);
  void stop();

  std::vector<Share> shares_;

  alignas(128) std::atomic<uint64_t> loops_ = 0;  ///< that have begun
  const void* work_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  Bell begun_;

  alignas(128) std::atomic<size_t> unfinished_ = 0;
  Bell finished_;

  std::vector<std::thread> workers_;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  size_t failed_index_ = 0;
};

}  // namespace infer
