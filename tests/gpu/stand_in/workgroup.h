// Runs a workgroup on the host: each thread is a fiber.
// A warp runs until its next barrier before another starts, and the order of warps alternates, so that a missing
// barrier gives wrong numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace stand_in {

/// A misuse of the driver or of the device ends the test.
[[noreturn]] void fail(std::string_view what);

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(otherwise);
}

struct Extent {
  unsigned x, y, z;
};

/// What a lane shows the others.
using Offer = std::array<uint32_t, 6>;

/// Work in the background, in batches.
class Later {
 public:
  void add(std::function<void()> work) { waiting_.emplace_back(batches_, std::move(work)); }
  void end_batch() { ++batches_; }

  /// All but the latest `left` batches.
  void run(unsigned left) {
    const auto end = std::ranges::find_if(waiting_, [&](const auto& each) { return each.first + left >= batches_; });
    std::for_each(waiting_.begin(), end, [](const auto& each) { each.second(); });
    waiting_.erase(waiting_.begin(), end);
  }

 private:
  unsigned batches_ = 0;
  std::vector<std::pair<unsigned, std::function<void()>>> waiting_;
};

struct Thread {
  unsigned number = 0;
  Extent workgroup{}, workgroups{};
  void* launch_memory = nullptr;
  bool has_waited = false;
  Later later;
};

extern Thread* current;
extern bool is_hopper;
/// Of bytes, so far.
extern uint64_t multiply_adds;

void await_workgroup();
/// Gives the offers of all 32 lanes.
const Offer* exchange(const Offer& own);

void run_grid(const std::function<void()>& kernel, Extent workgroups, unsigned threads, size_t launch_bytes);

struct Kernel {
  std::string_view name;
  unsigned threads;
  size_t parameter_bytes;
  bool needs_tensor_cores;
  void (*run)(const void* parameters);
};

const std::vector<Kernel>& kernels();

}  // namespace stand_in
