#include "tests/gpu/stand_in/workgroup.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <cstdio>
#include <cstdlib>

namespace stand_in {
namespace {

using boost::context::fiber;

enum class Stop { warp, workgroup, end };

struct Lane : Thread {
  fiber own;
  Stop stop = Stop::warp;
  unsigned exchanges = 0;
};

/// Not a power of two, at which the tops of all stacks would compete for a few sets of the CPU's cache.
constexpr size_t kStackBytes = (1 << 16) + 5 * 64;

/// Twice, since the first lane makes its next offer before the last has read these.
Offer offers[2][32];
fiber scheduler;
/// Where the fiber that stopped last must be kept.
fiber* stopped = nullptr;

/// Ends the current lane's turn. The next lane of its warp goes on, or the scheduler after the last.
fiber pass_turn(Stop stop) {
  Lane* const lane = static_cast<Lane*>(current);
  const unsigned place = lane->number % 32;
  lane->stop = stop;
  if (stop != (lane - place)->stop) fail("the lanes of a warp went different ways at a shuffle or a barrier");
  stopped = &lane->own;
  if (place == 31) return std::move(scheduler);
  current = lane + 1;
  return std::move(lane[1].own);
}

void switch_to(fiber next) {
  fiber previous = std::move(next).resume();
  *stopped = std::move(previous);
}

/// Until its next barrier. False once it has ended.
bool run_warp(Lane* lanes) {
  while (lanes[0].stop != Stop::end) {
    current = lanes;
    stopped = &scheduler;
    switch_to(std::move(lanes[0].own));
    if (lanes[0].stop == Stop::workgroup) return true;
  }
  return false;
}

}  // namespace

Thread* current = nullptr;
bool is_hopper = false;
uint64_t multiply_adds = 0;

void fail(std::string_view what) {
  std::fprintf(stderr, "stand-in: %.*s\n", static_cast<int>(what.size()), what.data());
  std::abort();
}

void await_workgroup() { switch_to(pass_turn(Stop::workgroup)); }

const Offer* exchange(const Offer& own) {
  Offer* const all = offers[static_cast<Lane*>(current)->exchanges++ % 2];
  all[current->number % 32] = own;
  switch_to(pass_turn(Stop::warp));
  return all;
}

void run_grid(const std::function<void()>& kernel, Extent workgroups, unsigned threads, size_t launch_bytes) {
  static boost::context::pooled_fixedsize_stack stacks(kStackBytes);
  static bool is_reversed = false;
  std::vector<Lane> lanes(threads);
  for (unsigned number = 0; number < workgroups.x * workgroups.y * workgroups.z; ++number) {
    std::vector<uint8_t> launch_memory(launch_bytes, 0xff);
    const Extent place = {number % workgroups.x, number / workgroups.x % workgroups.y,
                          number / workgroups.x / workgroups.y};
    for (unsigned i = 0; i < threads; ++i) {
      Lane& lane = lanes[i] = Lane{{i, place, workgroups, launch_memory.data()}};
      lane.own = fiber(std::allocator_arg, stacks, [&lane, &kernel](fiber&& previous) {
        *stopped = std::move(previous);
        kernel();
        if (!lane.has_waited) fail("a thread ended without waiting for the kernel before");
        return pass_turn(Stop::end);
      });
    }
    is_reversed = !is_reversed;
    for (unsigned waiting = threads; waiting > 0;) {
      waiting = 0;
      for (unsigned i = 0; i < threads; i += 32)
        waiting += run_warp(&lanes[is_reversed ? threads - 32 - i : i]) ? 32 : 0;
      if (waiting != 0 && waiting != threads) fail("only some warps reached a barrier");
    }
  }
}

}  // namespace stand_in
