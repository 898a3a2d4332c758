// What the planner asks of a driver: memory, and lists of kernels to run. Even copies are kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "backend/gpu.h"
#include "base/error.h"
#include "kernels/gpu/parameters.h"

namespace infer::gpu {

/// Each is a file of kernels/gpu.
enum class Kernel {
  attend,
  attend_rows,
  blend,
  choose,
  combine,
  convolve,
  cooperative,
  cooperative_flash,
  copy,
  dot_streams,
  embed,
  enqueue,
  experts,
  flash,
  float_experts,
  float_stream,
  gather,
  index_scores,
  index_top,
  keep_rows,
  linear,
  merge,
  mix_streams,
  pick,
  pool,
  prepare,
  repack,
  round_rows,
  simdgroup_flash,
  simdgroup_product,
  softmax,
  store,
  stream,
  tensor_product,
  tile,
  top_k,
};

struct Variant {
  Kernel kernel;
  uint a = 0;
  uint b = 0;

  bool operator<(const Variant& other) const {
    return std::tie(kernel, a, b) < std::tie(other.kernel, other.a, other.b);
  }
  std::string_view name() const;
};

struct Launch {
  template <class Parameters>
  Launch(Variant what, std::array<size_t, 3> counts, const Parameters& given) : variant(what) {
    static_assert(sizeof given <= sizeof parameters);
    for (size_t i = 0; i < 3; ++i) workgroups[i] = static_cast<uint>(std::max<size_t>(counts[i], 1));
    std::memcpy(parameters.data(), &given, sizeof given);
  }

  Variant variant;
  std::array<uint, 3> workgroups{};
  bool is_beside = false;  ///< it needs nothing from the launch before
  /// An estimate of its time, in multiply-adds without matrix instructions. Zero stands for very little.
  double work = 0;
  alignas(16) std::array<std::byte, sizeof(Product)> parameters{};
};

/// A system resets a card whose submission takes more than a few seconds. So these have at most this much work each, or
/// else one launch.
std::vector<std::span<const Launch>> submissions_of(std::span<const Launch> launches, double most_work);

/// In seconds, how long a device may take for so many submissions before it counts as lost.
double time_limit_of(const GpuInfo& gpu, size_t submissions);

/// `bytes` is rounded up to a multiple of 16. Without a source, it writes zeros.
Launch copy_launch(Address from, Address to, size_t bytes);

enum class Place {
  device,
  host,  ///< the kernels can reach it too, slowly
};

/// The device must outlive it.
struct Memory {
  Address address = 0;
  std::byte* host = nullptr;  ///< only for Place::host
  std::shared_ptr<void> owner;
};

/// Launches that are ready to run, each after the one before has ended.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Returns when they have ended.
  virtual void run() = 0;
};

struct Traits {
  enum class Matrices { none, cooperative, tensor_cores, simdgroup };

  size_t multiprocessors;
  size_t streams = 1;  ///< workgroups of `stream` for one token that a multiprocessor holds
  Matrices matrices = Matrices::none;
  bool reads_in_place = false;  ///< its kernels take weights as their file has them
  bool overlaps = false;        ///< a launch can run beside another
  double submission_work = 0;   ///< the most, in the unit of Launch::work

  /// Apple's GPUs multiply integers slowly.
  bool decodes_floats() const { return matrices == Matrices::simdgroup; }
};

struct HeldConstants;

/// For one thread at a time. Everything throws OutOfMemory or GpuLost if that is so.
class Device {
 public:
  virtual ~Device() = default;

  virtual uint64_t free_bytes() const = 0;
  /// Aligned to 16 bytes at least, and with any content.
  virtual Memory allocate(size_t bytes, Place place) = 0;
  /// Makes the process's own memory readable by the kernels. The address is zero if that cannot be done.
  virtual Memory borrow(std::span<const std::byte> /*bytes*/) { return {}; }
  /// Gets their kernels ready ahead of time, where that is faster for many at once.
  virtual void compile(std::span<const Launch> /*launches*/) {}
  virtual std::unique_ptr<Recording> record(std::span<const Launch> launches) = 0;

  void run(std::span<const Launch> launches) { record(launches)->run(); }

  Traits traits{};
  std::mutex mutex;                        ///< for backends whose pages another thread reads
  std::weak_ptr<HeldConstants> constants;  ///< of its backends
};

/// A driver is installed, but cannot be used.
class UnusableDriver : public Error {
 public:
  using Error::Error;
};

#ifdef _WIN32
constexpr const char* kCudaLibrary = "nvcuda.dll";
constexpr const char* kVulkanLibrary = "vulkan-1.dll";
#else
constexpr const char* kCudaLibrary = "libcuda.so.1";
constexpr const char* kVulkanLibrary = "libvulkan.so.1";
#endif
constexpr const char* kMetalLibrary = "/System/Library/Frameworks/Metal.framework/Metal";

// Each throws an Error that says why, if the driver is missing, too old, or not in this build.
std::vector<GpuInfo> list_cuda();
std::vector<GpuInfo> list_vulkan();
std::vector<GpuInfo> list_metal();
std::unique_ptr<Device> open_cuda(const GpuInfo& gpu, const GpuOptions& options);
std::unique_ptr<Device> open_vulkan(const GpuInfo& gpu, const GpuOptions& options);
std::unique_ptr<Device> open_metal(const GpuInfo& gpu, const GpuOptions& options);

/// A file of compiled kernels that is built into the program, such as "stream.spv". Empty if this build lacks it.
std::string_view embedded_file(std::string_view name);

[[noreturn]] void throw_out_of_memory(const GpuInfo& gpu);
[[noreturn]] void throw_lost(const GpuInfo& gpu, std::string_view cause);

}  // namespace infer::gpu
