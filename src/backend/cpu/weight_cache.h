// Keeps the most used of more matrices than fit in memory, and reads the others from their files as they are asked for.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "base/memory.h"
#include "base/uncached_file.h"
#include "kernels/blocks/tensor.h"

namespace infer::cpu {

/// One thread uses it, in rounds. What is asked for in a round stays in memory until the round has ended. A matrix that
/// finds no room, or that cannot be read, is left to its map, so the bytes are the same whatever happens here.
class WeightCache {
 public:
  /// It ignores matrices that do not lie in a mapped file. They must outlive it.
  WeightCache(std::span<const Tensor* const> matrices, uint64_t bytes);
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  ~WeightCache() { stop(); }

  /// Ends the last round. Each earlier use now counts less, by this many half-lives.
  void begin_round(double half_lives);
  /// Counts this many uses, and keeps the matrix for the round if it is here or on its way.
  void use(const Tensor& matrix, size_t count);
  /// Begins to read it if it is missing. The matrix of its size that was used least makes room.
  void request(const Tensor& matrix);

  /// Whether it is neither here nor on its way.
  bool is_missing(const Tensor& matrix) const;
  bool is_on_its_way(const Tensor& matrix) const;
  /// Its rows, for this round.
  const std::byte* wait_for(const Tensor& matrix);

 private:
  enum class State { missing, reading, present };
  struct Entry;

  /// Memory for matrices of one size.
  struct Pool {
    Buffer memory;
    std::vector<std::byte*> free;
    std::set<std::pair<double, Entry*>> idle;  ///< those that may make room, by merit
  };

  struct Entry {
    const UncachedFile* file = nullptr;
    uint64_t offset = 0;
    size_t bytes = 0;
    Pool* pool = nullptr;
    std::byte* slot = nullptr;
    double merit = -1;  ///< the binary logarithm of its uses, each weighted by 2 to the power of its time
    bool is_held = false;
    std::atomic<State> state = State::missing;
  };

  Entry* find(const Tensor& matrix) const;
  void hold(Entry& entry);
  void read_requests();
  void stop();

  std::map<const MappedFile*, UncachedFile> files_;
  std::map<size_t, Pool> pools_;
  std::unordered_map<const std::byte*, std::unique_ptr<Entry>> entries_;
  std::vector<Entry*> held_;
  double time_ = 0;  ///< in half-lives

  std::mutex mutex_;
  std::condition_variable requested_;
  std::condition_variable arrived_;
  std::deque<Entry*> requests_;
  bool is_stopping_ = false;
  std::vector<std::thread> readers_;
};

}  // namespace infer::cpu
