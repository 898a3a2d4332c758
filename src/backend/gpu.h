// The backend that runs a graph on a GPU, through CUDA, Vulkan or Metal.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "graph/backend.h"

namespace infer {

namespace gpu {
class Device;
}

/// Kernels count a tensor's pairs of bytes in a word.
constexpr uint64_t kLargestGpuTensor = uint64_t{1} << 33;

/// A device has stopped working, or has not answered in time. Its backends can only be destroyed.
struct GpuLost : Error {
  GpuLost(std::string_view device, std::string_view cause) : Error("{} has stopped working ({})", device, cause) {}

  /// The message, without the device's name.
  std::string_view complaint() const {
    return std::string_view(what()).substr(std::string_view(what()).find("has stopped working"));
  }
};

struct GpuInfo {
  enum class Kind { discrete, integrated, software };

  std::string api;  ///< "cuda", "vulkan" or "metal"
  size_t number;    ///< among that API's devices
  std::string name;
  std::string driver;
  Kind kind;
  uint64_t bytes;
  uint64_t largest_tensor = kLargestGpuTensor;

  /// As `--device` takes it.
  std::string id() const;
};

struct GpuSurvey {
  struct Absence {
    std::string api;
    std::string reason;
    bool is_installed;
  };

  std::vector<GpuInfo> gpus;  ///< the best first
  std::vector<Absence> absences;
};

/// Of one API, or of all.
GpuSurvey survey_gpus(std::string_view api = "");

/// Those of one API, or of all, that are not software devices. The best is first. If all have none, it warns of drivers
/// that cannot be used.
std::vector<GpuInfo> real_gpus(std::string_view api = "");
/// The first of those, found without loading more drivers than it takes.
std::optional<GpuInfo> best_real_gpu();

/// Makes the next use of each device test and time it again.
void forget_gpus();

bool names_gpu(std::string_view id);
/// The error message for an id that names nothing here.
std::string no_such_device(std::string_view id);
/// By an id, or the best of an API. Throws if there is none.
GpuInfo find_gpu(std::string_view id);

/// Ways of running that the self-test and the tests choose.
struct GpuOptions {
  bool is_plain = false;       ///< without the dot product and matrix instructions that a device may lack
  size_t multiprocessors = 0;  ///< in place of the device's own
  double submission_work = 0;  ///< the same
};

/// An open device, which its backends share.
class Gpu {
 public:
  explicit Gpu(GpuInfo info, const GpuOptions& options = {});

  const GpuInfo& info() const { return info_; }
  /// All that may change its results: the card, the driver, the kernels and the build.
  const std::string& arithmetic() const { return arithmetic_; }
  uint64_t free_bytes() const;
  /// Bytes read and written in a second, by a copy within the device.
  double copy_rate() const;

  /// Backends that are alive together hold a tensor once.
  std::unique_ptr<Backend> make_backend(const Graph& graph, const BackendOptions& options) const;
  /// It keeps no matrices, but uploads each node's in every step, with the pool's threads.
  std::unique_ptr<Backend> make_offloading_backend(const Graph& graph, const BackendOptions& options,
                                                   std::shared_ptr<ThreadPool> pool) const;
  gpu::Device& device() const { return *device_; }

 private:
  GpuInfo info_;
  std::string arithmetic_;
  std::shared_ptr<gpu::Device> device_;
};

/// What Gpu::arithmetic() would be.
std::string arithmetic_of(const GpuInfo& info, const GpuOptions& options);

/// The most tokens in a step, which keeps the counts of workgroups within every API's limits.
constexpr size_t kLargestGpuBatch = 2048;

/// What keeps the op off a GPU, such as "heads of 2048 features"; or nothing.
std::string gpu_obstacle(const Graph& graph, const Op& op, uint64_t largest_tensor = kLargestGpuTensor);

/// What a graph takes of a GPU's memory.
struct GpuNeeds {
  uint64_t fixed_bytes;
  ByKind<size_t> page_bytes;
  uint64_t offloading_bytes;  ///< in place of `fixed_bytes`, for a backend that keeps no matrices
};

GpuNeeds gpu_needs(const Graph& graph, const BackendOptions& options);

}  // namespace infer
