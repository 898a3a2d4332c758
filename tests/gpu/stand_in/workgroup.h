// Runs a CUDA workgroup on the host: each thread is a fiber.
// A warp runs until its next barrier before another starts, and the order of warps alternates, so that a missing
// barrier gives wrong numbers.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace stand_in {

/// A misuse of the driver or of the device ends the test.
[[noreturn]] void fail(std::string_view what);

struct Extent {
  unsigned x, y, z;
};

/// What a lane shows the others.
using Offer = std::array<uint32_t, 6>;

struct Thread {
  struct Copy {
    void* to;
    const void* from;
    unsigned batch;
  };

  unsigned number = 0;
  Extent workgroup{}, workgroups{};
  void* launch_memory = nullptr;
  bool has_waited = false;
  unsigned batches = 0;
  std::vector<Copy> copies;  ///< not yet made
};

extern Thread* current;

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
