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
  fiber own, scheduler;
  Stop stop = Stop::warp;
  unsigned exchanges = 0;
};

/// Twice, since the first lane makes its next offer before the last has read these.
Offer offers[2][32];

void stop_at(Stop stop) {
  Lane& lane = *static_cast<Lane*>(current);
  lane.stop = stop;
  lane.scheduler = std::move(lane.scheduler).resume();
}

/// Until its next barrier. False once it has ended.
bool run_warp(Lane* lanes) {
  while (lanes[0].stop != Stop::end) {
    for (Lane* lane = lanes; lane != lanes + 32; ++lane) {
      current = lane;
      lane->own = std::move(lane->own).resume();
      if (lane->stop != lanes[0].stop) fail("the lanes of a warp went different ways at a shuffle or a barrier");
    }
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

void await_workgroup() { stop_at(Stop::workgroup); }

const Offer* exchange(const Offer& own) {
  Offer* const all = offers[static_cast<Lane*>(current)->exchanges++ % 2];
  all[current->number % 32] = own;
  stop_at(Stop::warp);
  return all;
}

void run_grid(const std::function<void()>& kernel, Extent workgroups, unsigned threads, size_t launch_bytes) {
  static boost::context::pooled_fixedsize_stack stacks(1 << 16);
  static bool is_reversed = false;
  std::vector<Lane> lanes(threads);
  for (unsigned number = 0; number < workgroups.x * workgroups.y * workgroups.z; ++number) {
    std::vector<uint8_t> launch_memory(launch_bytes, 0xff);
    const Extent place = {number % workgroups.x, number / workgroups.x % workgroups.y,
                          number / workgroups.x / workgroups.y};
    for (unsigned i = 0; i < threads; ++i) {
      Lane& lane = lanes[i] = Lane{{i, place, workgroups, launch_memory.data()}};
      lane.own = fiber(std::allocator_arg, stacks, [&lane, &kernel](fiber&& scheduler) {
        lane.scheduler = std::move(scheduler);
        kernel();
        if (!lane.has_waited) fail("a thread ended without waiting for the kernel before");
        lane.stop = Stop::end;
        return std::move(lane.scheduler);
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
