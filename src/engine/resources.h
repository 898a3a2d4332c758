// What is behind a Runtime: its threads, whose turn it is to use them, and how much memory each engine has taken.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/thread_pool.h"
#include "infer/runtime.h"

namespace infer {

/// Memory that the engines leave to the rest of the machine.
constexpr uint64_t kLeftForOthers = 512 << 20;

/// Any threads may share it.
class Resources {
 public:
  explicit Resources(const RuntimeOptions& options);

  /// In bytes.
  struct Use {
    uint64_t weights = 0;
    uint64_t mapped = 0;  ///< of the weights; the system counts these as available
    uint64_t cache = 0;
    std::map<std::string, uint64_t> promised_on_gpus;  ///< by device, what the cache may still grow into
    std::optional<uint64_t> left_on_gpu;               ///< beside all that, if a GPU is used
  };

  /// One model's part of the total, for as long as this lives.
  class Share {
   public:
    Share(Resources& resources, const Use& use);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    void set_cache_bytes(uint64_t bytes);

   private:
    Resources& resources_;
    std::list<Use>::iterator use_;
  };

  /// The right to use the threads. Turns are given in the order in which they are asked for.
  class Turn {
   public:
    Turn(Resources& resources, const void* engine);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Whether another engine is at work too.
    bool is_contended() const { return is_contended_; }

   private:
    Resources& resources_;
    bool is_contended_;
  };

  Use total() const;

  const std::shared_ptr<ThreadPool> pool;
  const uint64_t budget;  ///< of memory; the largest number if none was given

 private:
  mutable std::mutex mutex_;
  std::list<Use> uses_;
  std::condition_variable turn_ended_;
  uint64_t turns_asked_ = 0;
  uint64_t turns_ended_ = 0;
  const void* last_engine_ = nullptr;
};

}  // namespace infer
