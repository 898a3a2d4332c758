#include "base/machine.h"

#include <algorithm>
#include <map>
#include <thread>
#include <vector>

#include "base/windows/win32.h"

namespace infer {
namespace {

/// How many of the physical cores that the process may run on have each efficiency class. The fastest come last.
std::map<int, int> cores_by_class() {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore, reinterpret_cast<Record*>(records.data()), &bytes))
    return {};
  DWORD_PTR allowed = 0;  // it stays zero for a process in several groups of CPUs
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  std::map<int, int> counts;
  for (size_t at = 0; at < bytes;) {
    const auto* core = reinterpret_cast<const Record*>(&records[at]);
    const GROUP_AFFINITY& cpus = core->Processor.GroupMask[0];
    if (allowed == present || (cpus.Group == 0 && (cpus.Mask & allowed) != 0))
      ++counts[core->Processor.EfficiencyClass];
    at += core->Size;
  }
  return counts;
}

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status = {sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

bool request_amx() { return true; }  // Windows grants it at the first use

// Efficient cores help. Where there is a third kind, it is too slow to.
int usable_cores(const std::string& /*root*/) {
  std::map<int, int> counts = cores_by_class();
  if (counts.size() > 2) counts.erase(counts.begin());
  int cores = 0;
  for (const auto& [kind, count] : counts) cores += count;
  return std::max(1, cores);
}

uint64_t usable_numa_nodes(const std::string& /*root*/) { return 1; }

void interleave_memory(uint64_t /*nodes*/) {}

// Nothing can be allocated beyond the commit limit.
uint64_t available_memory(const std::string& /*root*/) {
  const MEMORYSTATUSEX status = memory_status();
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

uint64_t total_memory(const std::string& /*root*/) { return memory_status().ullTotalPhys; }

void run_in_background() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_LOWEST); }

// The linker sets the size of every thread's stack.
void start_detached_thread(std::function<void()> work) {
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error&) {
    return;
  }
}

std::string nvidia_driver_release() { return ""; }

bool may_have_gpu() { return true; }

}  // namespace infer
