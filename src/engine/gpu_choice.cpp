#include "engine/gpu_choice.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/log.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

/// A line for each device, driver and release that has passed.
fs::path passes_file() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (caches != nullptr && *caches != '\0') return fs::path(caches) / "infer/tested-devices";
  return home != nullptr ? fs::path(home) / ".cache/infer/tested-devices" : fs::path();
}

Gpu open_tested(const GpuInfo& info) {
  Gpu gpu(info);
  const std::string pass = printable(str("{}; {}; {}; infer {}", info.api, info.name, info.driver, INFER_VERSION));
  const fs::path file = passes_file();
  std::ifstream passes(file);
  for (std::string line; std::getline(passes, line);) {
    if (line == pass) return gpu;
  }
  log::info("testing {}, once for this driver", info.name);
  SelfTest test = selftest_of(gpu);
  test.is_short = true;
  if (!test.run())
    throw Error("{} gives wrong results; `infer selftest --device {}` shows which", info.name, info.id());
  std::error_code unwritable;  // then it is tested each time
  fs::create_directories(file.parent_path(), unwritable);
  std::ofstream(file, std::ios::app) << pass << '\n';
  return gpu;
}

}  // namespace

SelfTest selftest_of(const Gpu& gpu) {
  return {[gpu](const Graph& graph, const BackendOptions& options) { return gpu.make_backend(graph, options); },
          [](const Op& op) { return gpu_obstacle(op).empty(); }};
}

std::optional<Gpu> choose_gpu(const EngineOptions& options) {
  if (options.gpu_layers == 0U) return std::nullopt;
  if (names_gpu(options.device)) return open_tested(find_gpu(options.device));
  if (options.device != "auto" || options.isa != "auto") return std::nullopt;
  const std::optional<GpuInfo> best = best_real_gpu();
  if (!best) {
    if (options.gpu_layers) log::warning("there is no GPU, so all layers run on the CPU; `infer devices` says why");
    return std::nullopt;
  }
  try {
    return open_tested(*best);
  } catch (const Error& error) {
    log::warning("the CPU is used, because {}", error.what());
    return std::nullopt;
  }
}

}  // namespace infer
