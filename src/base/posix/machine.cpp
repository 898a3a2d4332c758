#include "base/machine.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "base/format.h"
#include "base/memory.h"

namespace infer {
namespace {

/// Nothing for a missing file, and for "max" and -1, which stand for no limit.
std::optional<uint64_t> read_number(const std::string& path, int skipped = 0) {
  std::ifstream file(path);
  int64_t number = -1;
  for (int i = 0; i <= skipped; ++i) file >> number;
  return file && number > 0 ? std::optional<uint64_t>(number) : std::nullopt;
}

/// From a file of names and numbers.
std::optional<uint64_t> read_named(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (uint64_t number = 0; word == name && file >> number) return number;
  }
  return std::nullopt;
}

/// The folders of the process's control group and of all above it, in version 2 and in version 1's `controller`.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && str(",{},", controllers).find(str(",{},", controller)) == std::string::npos) continue;
    const std::string path = line.substr(second + 1) + "/";
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      folders.push_back(str("{}/sys/fs/cgroup/{}{}", root, controllers, path.substr(0, end)));
    }
  }
  return folders;
}

#ifdef __APPLE__
/// 0 if there is none of this name.
int system_number(const char* name) {
  int number = 0;
  size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}
#endif

#ifdef __linux__
/// The folders of the logical CPUs that the process may run on.
std::vector<std::string> allowed_cpus(const std::string& root) {
  std::vector<std::string> folders;
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  for (int cpu = 0; is_known && cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) folders.push_back(str("{}/sys/devices/system/cpu/cpu{}", root, cpu));
  }
  return folders;
}

/// A core with less than this share of the fastest one's speed delays the end of each loop by more than it helps.
constexpr double kLeastSpeed = 0.6;
/// On x86, the kernel often gives all cores the same capacity.
#ifdef __x86_64__
constexpr const char* kSpeedFile = "/cpufreq/cpuinfo_max_freq";
#else
constexpr const char* kSpeedFile = "/cpu_capacity";
#endif
#endif

size_t physical_cores([[maybe_unused]] const std::string& root) {
#ifdef __linux__
  std::map<std::string, uint64_t> speeds;  // by the CPUs of a core
  uint64_t fastest = 0;
  for (const std::string& cpu : allowed_cpus(root)) {
    std::string siblings = cpu;
    std::ifstream(cpu + "/topology/thread_siblings_list") >> siblings;
    speeds[siblings] = read_number(cpu + kSpeedFile).value_or(0);
    fastest = std::max(fastest, speeds[siblings]);
  }
  if (!speeds.empty())
    return std::ranges::count_if(speeds, [&](const auto& core) { return core.second >= kLeastSpeed * fastest; });
#elif defined(__APPLE__)
  if (const int fast = system_number("hw.perflevel0.physicalcpu"); fast > 0) return fast;
#endif
  return std::thread::hardware_concurrency();
}

}  // namespace

#ifndef __x86_64__
CpuFeatures cpu_features() {
  CpuFeatures features;
#if defined(__aarch64__) && defined(__linux__)
  features.neon = true;
  features.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  features.i8mm = features.dot_product && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  uint64_t id = 0;
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) asm volatile("mrs %0, midr_el1" : "=r"(id));
  const uint64_t maker = id >> 24 & 0xff;
  features.slow_i8mm = maker == 'a' || maker == 'Q';  // Qualcomm's other cores with i8mm carry Arm's letter
#elif defined(__aarch64__) && defined(__APPLE__)
  features.neon = true;
  features.dot_product = system_number("hw.optional.arm.FEAT_DotProd") != 0;
  features.i8mm = features.dot_product && system_number("hw.optional.arm.FEAT_I8MM") != 0;
  features.slow_i8mm = true;
#endif
  return features;
}
#endif

bool request_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

int usable_cores(const std::string& root) {
  uint64_t cores = physical_cores(root);
  const auto limit = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota && period) cores = std::min(cores, *quota / *period);  // a thread on part of a core holds up the rest
  };
  for (const std::string& group : control_groups(root, "cpu")) {
    limit(read_number(group + "/cpu.max"), read_number(group + "/cpu.max", 1));
    limit(read_number(group + "/cpu.cfs_quota_us"), read_number(group + "/cpu.cfs_period_us"));
  }
  return std::max(1, static_cast<int>(cores));
}

uint64_t usable_numa_nodes([[maybe_unused]] const std::string& root) {
  uint64_t nodes = 0;
#ifdef __linux__
  std::error_code absent;
  for (const std::string& cpu : allowed_cpus(root)) {
    for (const auto& entry : std::filesystem::directory_iterator(cpu, absent)) {
      unsigned node = 0;
      if (std::sscanf(entry.path().filename().c_str(), "node%4u", &node) == 1 && node < 64)
        nodes |= uint64_t{1} << node;
    }
  }
#endif
  return nodes;
}

void interleave_memory([[maybe_unused]] uint64_t nodes) {
#ifdef __linux__
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
  if (policy == MPOL_DEFAULT) syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &nodes, 64 + 1);
#endif
}

uint64_t available_memory(const std::string& root) {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * memory_page_bytes();
  if (const auto kibibytes = read_named(root + "/proc/meminfo", "MemAvailable:")) bytes = *kibibytes * 1024;
  const auto limit = [&](std::optional<uint64_t> most, std::optional<uint64_t> held) {
    if (most) bytes = std::min(bytes, left_after(*most, held.value_or(0)));
  };
  for (const std::string& group : control_groups(root, "memory")) {  // cached files can be dropped, so do not count
    limit(read_number(group + "/memory.max"), read_named(group + "/memory.stat", "anon"));
    limit(read_number(group + "/memory.limit_in_bytes"), read_named(group + "/memory.stat", "total_rss"));
  }
  return bytes;
}

uint64_t total_memory(const std::string& root) {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * memory_page_bytes();
  if (const auto kibibytes = read_named(root + "/proc/meminfo", "MemTotal:")) bytes = *kibibytes * 1024;
  for (const std::string& group : control_groups(root, "memory")) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"})
      bytes = std::min(bytes, read_number(group + name).value_or(bytes));
  }
  return bytes;
}

void run_in_background() {
#ifdef __APPLE__
  pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
#else
  setpriority(PRIO_PROCESS, 0, 19);  // on Linux, that is the calling thread
#endif
}

void start_detached_thread(std::function<void()> work) {
  constexpr size_t kStackBytes = 8 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const auto run = [](void* given) -> void* {
    (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(given)))();
    return nullptr;
  };
  pthread_t thread{};
  auto* given = new std::function(std::move(work));
  if (pthread_create(&thread, &attributes, run, given) != 0) delete given;
  pthread_attr_destroy(&attributes);
}

std::string nvidia_driver_release() {
  std::string release;
  std::ifstream("/sys/module/nvidia/version") >> release;
  return release;
}

bool may_have_gpu() {
#ifdef __linux__
  std::error_code absent;
  return std::ranges::any_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"},
                             [&](const char* path) { return std::filesystem::exists(path, absent); });
#else
  return true;
#endif
}

}  // namespace infer
