// The backend that runs a graph on a GPU, through CUDA, Vulkan or Metal.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/backend.h"

namespace infer {

namespace gpu {
class Device;
}

struct GpuInfo {
  enum class Kind { discrete, integrated, software };

  std::string api;  ///< "cuda", "vulkan" or "metal"
  size_t number;    ///< among that API's devices
  std::string name;
  std::string driver;
  Kind kind;
  uint64_t bytes;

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

/// The best that is not a software device. If there is none, it warns of drivers that cannot be used.
std::optional<GpuInfo> best_real_gpu();

/// It changes with the kernels that are built in.
size_t gpu_kernels_hash();

bool names_gpu(std::string_view id);
/// The error message for an id that names nothing here.
std::string no_such_device(std::string_view id);
/// By an id, or the best of an API. Throws if there is none.
GpuInfo find_gpu(std::string_view id);

/// Ways of running that the self-test and the tests choose.
struct GpuOptions {
  bool is_plain = false;        ///< without the dot product and matrix instructions that a device may lack
  bool reads_in_place = false;  ///< on Vulkan, as Metal always does
};

/// An open device, which its backends share.
class Gpu {
 public:
  explicit Gpu(GpuInfo info, const GpuOptions& options = {});

  const GpuInfo& info() const { return info_; }
  uint64_t free_bytes() const;
  /// Bytes read and written in a second, by a copy within the device.
  double copy_rate() const;

  /// It plans as for `multiprocessors`, unless that is zero.
  std::unique_ptr<Backend> make_backend(const Graph& graph, const BackendOptions& options,
                                        size_t multiprocessors = 0) const;

 private:
  GpuInfo info_;
  std::shared_ptr<gpu::Device> device_;
};

/// The most tokens in a step, which keeps the counts of workgroups within every API's limits.
constexpr size_t kLargestGpuBatch = 2048;

/// What keeps the op off a GPU, such as "IQ2_S weights"; or nothing.
std::string gpu_obstacle(const Graph& graph, const Op& op);

/// What a graph takes of a GPU's memory.
struct GpuNeeds {
  uint64_t fixed_bytes;
  ByKind<size_t> page_bytes;
};

GpuNeeds gpu_needs(const Graph& graph, const BackendOptions& options);

}  // namespace infer
