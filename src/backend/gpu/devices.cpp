// Finding and opening GPUs, whatever their API.
#include <algorithm>
#include <filesystem>
#include <tuple>

#include "backend/gpu/device.h"
#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/strings.h"

namespace infer {
namespace {

struct Api {
  std::string_view name;
  std::vector<GpuInfo> (*list)();
  std::unique_ptr<gpu::Device> (*open)(const GpuInfo&, const GpuOptions&);
};

/// The faster first, for a card that has several.
constexpr Api kApis[] = {{"cuda", gpu::list_cuda, gpu::open_cuda},
                         {"metal", gpu::list_metal, gpu::open_metal},
                         {"vulkan", gpu::list_vulkan, gpu::open_vulkan}};

constexpr std::string_view kKernelNames[] = {
    "attend",    "attend_rows", "blend",     "choose",  "combine", "convolve",       "cooperative", "cooperative_flash",
    "copy",      "dot_streams", "embed",     "enqueue", "experts", "flash",          "gather",      "index_scores",
    "index_top", "join",        "keep_rows", "linear",  "merge",   "mix_streams",    "pick",        "pool",
    "prepare",   "repack",      "softmax",   "store",   "stream",  "tensor_product", "tile",        "top_k"};
// Both lists are in the order of the alphabet.
static_assert(std::ranges::is_sorted(kKernelNames) &&
              std::size(kKernelNames) == static_cast<size_t>(gpu::Kernel::top_k) + 1);

const Api* find_api(std::string_view id) {
  const Api* api = std::ranges::find(kApis, split(id, ':').front(), &Api::name);
  return api == std::end(kApis) ? nullptr : api;
}

/// Loading Vulkan's software driver, only to pass it over, would delay every start.
bool may_have_gpu() {
#ifdef __linux__
  std::error_code absent;
  return std::ranges::any_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"},
                             [&](const char* path) { return std::filesystem::exists(path, absent); });
#else
  return true;
#endif
}

}  // namespace

std::string GpuInfo::id() const { return str("{}:{}", api, number); }

GpuSurvey survey_gpus(std::string_view api) {
  GpuSurvey survey;
  for (const Api& each : kApis) {
    if (!api.empty() && api != each.name) continue;
    try {
      const std::vector<GpuInfo> found = each.list();
      if (found.empty()) throw Error("its driver has no device that can be used");
      survey.gpus.insert(survey.gpus.end(), found.begin(), found.end());
    } catch (const Error& error) {
      survey.absences.push_back(
          {std::string(each.name), error.what(), dynamic_cast<const gpu::UnusableDriver*>(&error) != nullptr});
    }
  }
  std::ranges::stable_sort(survey.gpus, {},
                           [](const GpuInfo& gpu) { return std::tuple(gpu.kind, find_api(gpu.api), ~gpu.bytes); });
  return survey;
}

std::optional<GpuInfo> best_real_gpu() {
  GpuSurvey survey = survey_gpus("cuda");
  if (survey.gpus.empty() && may_have_gpu()) survey = survey_gpus();
  if (!survey.gpus.empty() && survey.gpus.front().kind != GpuInfo::Kind::software) return survey.gpus.front();
  for (const GpuSurvey::Absence& absence : survey.absences) {
    if (absence.is_installed) log::warning("the CPU is used, because {}", absence.reason);
  }
  return std::nullopt;
}

size_t gpu_kernels_hash() {
  size_t sum = std::hash<std::string_view>()(gpu::embedded_file("kernels.fatbin"));
  for (const std::string_view name : kKernelNames)
    sum += std::hash<std::string_view>()(gpu::embedded_file(str("{}.spv", name)));
  return sum;
}

bool names_gpu(std::string_view id) { return find_api(id) != nullptr; }

std::string no_such_device(std::string_view id) {
  return str("there is no device {}; `infer devices` lists them", quote(id));
}

GpuInfo find_gpu(std::string_view id) {
  const GpuSurvey survey = survey_gpus(split(id, ':').front());
  if (!survey.absences.empty()) throw Error("the device {} cannot be used: {}", id, survey.absences.front().reason);
  for (const GpuInfo& gpu : survey.gpus) {
    if (id == gpu.api || id == gpu.id()) return gpu;
  }
  throw Error("{}", no_such_device(id));
}

Gpu::Gpu(GpuInfo info, const GpuOptions& options)
    : info_(std::move(info)), device_(find_api(info_.api)->open(info_, options)) {}

uint64_t Gpu::free_bytes() const { return device_->free_bytes(); }

double Gpu::copy_rate() const {
  constexpr size_t kCopies = 8;
  // Far more than any cache holds.
  const size_t bytes = std::min<uint64_t>(info_.kind == GpuInfo::Kind::software ? 1 << 24 : 1 << 30, free_bytes() / 4);
  const gpu::Memory from = device_->allocate(bytes, gpu::Place::device);
  const gpu::Memory to = device_->allocate(bytes, gpu::Place::device);
  const auto copies =
      device_->record(std::vector(kCopies, gpu::copy_launch(from.address, to.address, bytes / 16 * 16)));
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    const Stopwatch stopwatch;
    copies->run();
    best = std::max(best, 2.0 * kCopies * bytes / stopwatch.seconds());
  }
  return best;
}

namespace gpu {

std::string_view Variant::name() const { return kKernelNames[static_cast<size_t>(kernel)]; }

Launch copy_launch(Address from, Address to, size_t bytes) {
  constexpr size_t kWorkgroupPieces = 1024;
  constexpr size_t kMostWorkgroups = 65535;
  const size_t pieces = divide_up(bytes, 16);
  return {{Kernel::copy},
          {std::min(divide_up(pieces, kWorkgroupPieces), kMostWorkgroups)},
          Copy{from, to, static_cast<uint>(pieces)}};
}

void throw_out_of_memory(const GpuInfo& gpu) {
  throw OutOfMemory("{} is out of memory; lower -ngl, -c or -b, or close other programs that use it", gpu.name);
}

void throw_lost(const GpuInfo& gpu, std::string_view cause) {
  throw Error("{} has stopped working ({}); try again, or use --device cpu", gpu.name, cause);
}

}  // namespace gpu
}  // namespace infer
