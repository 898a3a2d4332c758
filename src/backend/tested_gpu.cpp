#include "backend/tested_gpu.h"

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/variables.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

/// A line for each kind of work that a device has passed, with a driver and a build.
fs::path passes_file() { return user_file("XDG_CACHE_HOME", ".cache", "tested-devices"); }

/// Without the subject that ends it.
std::string line_start(const GpuInfo& info) {
  return printable(
      str("{}; {}; {}; infer {} {:x}; ", info.api, info.name, info.driver, INFER_VERSION, gpu_kernels_hash()));
}

/// Runs the checks that have not passed before.
bool passes(const Gpu& gpu, std::set<std::string> subjects, std::string_view mode) {
  const std::string start = line_start(gpu.info()) + std::string(mode);
  const fs::path file = passes_file();
  std::ifstream earlier(file);
  for (std::string line; std::getline(earlier, line);) {
    if (line.starts_with(start)) subjects.erase(line.substr(start.size()));
  }
  if (subjects.empty()) return true;
  log::info("testing {}, once for this driver and this kind of model", gpu.info().name);
  SelfTest test = selftest_of(gpu);
  test.subjects = subjects;
  if (!test.run()) return false;
  std::error_code unwritable;  // then it is tested each time
  fs::create_directories(file.parent_path(), unwritable);
  std::ofstream later(file, std::ios::app);
  for (const std::string& subject : subjects) later << start << subject << '\n';
  return true;
}

}  // namespace

Gpu open_tested(const GpuInfo& info, const std::set<std::string>& subjects) {
  if (Gpu gpu(info); passes(gpu, subjects, "")) return gpu;
  if (Gpu gpu(info, {.is_plain = true}); passes(gpu, subjects, "plain ")) {
    log::warning("{} gives wrong results with its matrix instructions, so slower kernels are used", info.name);
    return gpu;
  }
  throw Error("{} gives wrong results; `infer selftest --device {}` shows which", info.name, info.id());
}

SelfTest selftest_of(const Gpu& gpu) {
  // On a large card, these small graphs would never reach the kernels and loops that a model does.
  constexpr size_t kMultiprocessors = 2;
  return {[gpu](const Graph& graph, const BackendOptions& options) {
            return gpu.make_backend(graph, options, kMultiprocessors);
          },
          [](const Graph& graph, const Op& op) { return gpu_obstacle(graph, op).empty(); }};
}

void forget_gpu_passes() {
  std::error_code absent;
  fs::remove(passes_file(), absent);
}

}  // namespace infer
