#include <sched.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#endif

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/thread_pool.h"
#include "tests/support/testing.h"

namespace infer {
namespace {

TEST(ThreadPool, RunsEachIndexOnce) {
  for (const size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (size_t round = 0; round < 2000; ++round) {
      std::vector<int> calls(round % 37);
      std::vector<std::atomic<int>> inside(threads);
      std::atomic<bool> thread_number_shared = false;
      pool.for_each(calls.size(), [&](size_t index, size_t thread) {
        if (++inside[thread] != 1) thread_number_shared = true;
        ++calls[index];
        --inside[thread];
      });
      ASSERT_EQ(std::ranges::count(calls, 1), std::ssize(calls));
      ASSERT_FALSE(thread_number_shared);
    }
  }
}

TEST(ThreadPool, TakesOverAllThatAStuckThreadHasNotBegun) {
  for (const size_t threads : {2, 5}) {
    ThreadPool pool(threads);
    for (size_t stuck = 0; stuck < 100; stuck += 7) {
      std::atomic<int> others = 0;
      pool.for_each(100, [&](size_t index, size_t /*thread*/) {  // ends only if no index waits behind the stuck one
        if (index != stuck) ++others;
        while (index == stuck && others < 99) std::this_thread::yield();
      });
      EXPECT_EQ(others, 99);
    }
  }
}

TEST(ThreadPool, WaitsForACallThatOutlastsItsPatience) {
  ThreadPool pool(2);
  std::atomic<bool> has_begun = false;
  bool has_ended = false;
  pool.for_each(2, [&](size_t /*index*/, size_t thread) {
    while (thread == 0 && !has_begun) std::this_thread::yield();
    if (thread == 0) return;
    has_begun = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    has_ended = true;
  });
  EXPECT_TRUE(has_ended);
}

TEST(ThreadPool, WakesItsSleepers) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic<int> arrived = 0;
  pool.for_each(3, [&](size_t /*index*/, size_t /*thread*/) {  // ends only if all three are inside at once
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, PassesOnTheFirstFailureAndGoesOn) {
  for (const size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    const auto fail = [](size_t index, size_t /*thread*/) {
      if (index >= 40) throw Error("item {} failed", index);
    };
    EXPECT_REFUSED(pool.for_each(100, fail), "item 40 failed");
    std::atomic<int> calls = 0;
    pool.for_each(100, [&](size_t /*index*/, size_t /*thread*/) { ++calls; });
    EXPECT_EQ(calls, 100);
  }
}

TEST(Machine, ThreadsRespectTheQuotaOfAnyEnclosingGroup) {
  const test::Scratch root;
  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  const int unlimited = usable_cores(root.path());
  if (unlimited == 1) GTEST_SKIP() << "one core cannot be limited";
  root.write("sys/fs/cgroup/outer/cpu.max", "100000 100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
  root.write("sys/fs/cgroup/outer/cpu.max", "20000 100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);

  root.write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/docker/x\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cores(root.path()), unlimited);
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
}

#ifdef __linux__
TEST(Machine, ThreadsRespectAffinityAndCountSiblingsOnce) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();

  const test::Scratch root;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", "0-1023\n");
  }
  EXPECT_EQ(usable_cores(root.path()), 1);
}

std::string folder_of_cpu(int cpu) { return "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/"; }

TEST(Machine, ThreadsLeaveOutOnlyVerySlowCores) {
  const test::Scratch root;
  const int all = usable_cores(root.path());
  if (all == 1) GTEST_SKIP() << "one core has one speed";
  const int fast = sched_getcpu();
  const auto cores_if_others_have = [&](const char* speed) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      for (const char* file : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"})
        root.write(folder_of_cpu(cpu) + file, cpu == fast ? "1024\n" : speed);
    }
    return usable_cores(root.path());
  };
  EXPECT_EQ(cores_if_others_have("760\n"), all);  // as Intel's efficiency cores
  EXPECT_EQ(cores_if_others_have("414\n"), 1);    // as a Cortex-A55 beside an A76
}

TEST(Machine, FindsTheNumaNodesOfItsOwnCpus) {
  std::thread([] {
    const test::Scratch root;
    EXPECT_EQ(usable_numa_nodes(root.path()), 0);
    const bool has_more = usable_cores(root.path()) > 1;
    const int own = sched_getcpu();
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) root.write(folder_of_cpu(cpu) + (cpu == own ? "node3" : "node1"), "");
    EXPECT_EQ(usable_numa_nodes(root.path()), has_more ? 0b1010 : 0b1000);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(own, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_numa_nodes(root.path()), 0b1000);
  }).join();
}

TEST(Machine, InterleavesMemoryUnlessAPolicyIsSet) {
  std::thread([] {
    const auto policy = [] {
      int mode = -1;
      syscall(SYS_get_mempolicy, &mode, nullptr, 0, nullptr, 0);
      return mode;
    };
    const uint64_t nodes = usable_numa_nodes();
    if (policy() != MPOL_DEFAULT || nodes == 0) GTEST_SKIP() << "this system has no NUMA policy to set";
    interleave_memory(nodes);
    EXPECT_EQ(policy(), MPOL_INTERLEAVE);
    ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_LOCAL, nullptr, 0), 0);
    interleave_memory(nodes);
    EXPECT_EQ(policy(), MPOL_LOCAL);
  }).join();
}
#endif

TEST(Machine, MemoryRespectsTheContainer) {
  const test::Scratch root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 5000 kB\n");
  EXPECT_EQ(available_memory(root.path()), 5'120'000);
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/memory.max", "1000000\n");
  EXPECT_EQ(available_memory(root.path()), 1'000'000);
  root.write("sys/fs/cgroup/memory.stat", "anon 300000\nfile 600000\n");
  EXPECT_EQ(available_memory(root.path()), 700'000);
}

}  // namespace
}  // namespace infer
