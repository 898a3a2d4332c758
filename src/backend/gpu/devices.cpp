// Finding and opening GPUs, whatever their API.
#include <algorithm>
#include <filesystem>
#include <tuple>

#include "backend/gpu/device.h"
#include "backend/gpu/records.h"
#include "backend/gpu/trial.h"
#include "base/at_exit.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/shared_library.h"
#include "base/strings.h"

namespace infer {
namespace {

struct Api {
  std::string_view name;
  const char* library;
  std::vector<GpuInfo> (*list)();
  std::unique_ptr<gpu::Device> (*open)(const GpuInfo&, const GpuOptions&);
};

/// The faster first, for a card that has several.
constexpr Api kApis[] = {{"cuda", gpu::kCudaLibrary, gpu::list_cuda, gpu::open_cuda},
                         {"metal", gpu::kMetalLibrary, gpu::list_metal, gpu::open_metal},
                         {"vulkan", gpu::kVulkanLibrary, gpu::list_vulkan, gpu::open_vulkan}};

constexpr std::string_view kKernelNames[] = {"attend",
                                             "attend_rows",
                                             "blend",
                                             "choose",
                                             "combine",
                                             "convolve",
                                             "cooperative",
                                             "cooperative_flash",
                                             "copy",
                                             "dot_streams",
                                             "embed",
                                             "enqueue",
                                             "experts",
                                             "flash",
                                             "float_experts",
                                             "float_stream",
                                             "gather",
                                             "index_scores",
                                             "index_top",
                                             "keep_rows",
                                             "linear",
                                             "merge",
                                             "mix_streams",
                                             "pick",
                                             "pool",
                                             "prepare",
                                             "repack",
                                             "round_rows",
                                             "simdgroup_flash",
                                             "simdgroup_product",
                                             "softmax",
                                             "store",
                                             "stream",
                                             "tensor_product",
                                             "tile",
                                             "top_k"};
// Both lists are in the order of the alphabet.
static_assert(std::ranges::is_sorted(kKernelNames) &&
              std::size(kKernelNames) == static_cast<size_t>(gpu::Kernel::top_k) + 1);

const Api* find_api(std::string_view id) {
  const Api* api = std::ranges::find(kApis, id.substr(0, id.find_first_of(":,")), &Api::name);
  return api == std::end(kApis) ? nullptr : api;
}

/// A driver is first started in another process. Its pass is withdrawn while this process starts it, so a crash here
/// does not happen twice.
std::vector<GpuInfo> list_guarded(const Api& api) {
  constexpr double kSeconds = 30;
  if (!gpu::has_trial_program() || !SharedLibrary::exists(api.library)) return api.list();
  const std::string key = str("the start of {}", api.name);
  std::optional<std::string> verdict = gpu::recall_verdict(key);
  if (!verdict)
    verdict = gpu::run_trial({"list", std::string(api.name)}, kSeconds, [](auto /*word*/, auto /*rest*/) {});
  if (*verdict != gpu::kPassed) {
    if (!gpu::recall_verdict(key)) gpu::remember(key, *verdict);
    throw gpu::UnusableDriver("the {} driver {}; `infer selftest` tries it again", api.name, *verdict);
  }
  gpu::forget(key);
  const AtExit restore([&] { gpu::remember(key, gpu::kPassed); });
  return api.list();
}

size_t kernels_hash() {
  size_t sum = std::hash<std::string_view>()(gpu::embedded_file("kernels.fatbin"));
  for (const std::string_view name : kKernelNames) {
    for (const char* kind : {"spv", "metal"})
      sum += std::hash<std::string_view>()(gpu::embedded_file(str("{}.{}", name, kind)));
  }
  return sum;
}

/// At the least that a device of its kind manages, it takes a fraction of a second.
double submission_work_of(const GpuInfo& info, const gpu::Traits& traits) {
  return info.kind == GpuInfo::Kind::discrete ? 4e9 * traits.multiprocessors : 1e10;
}

GpuSurvey survey_apis(const auto& is_wanted) {
  GpuSurvey survey;
  for (const Api& each : kApis) {
    if (!is_wanted(each.name)) continue;
    try {
      const std::vector<GpuInfo> found = list_guarded(each);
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

}  // namespace

std::string GpuInfo::id() const { return str("{}:{}", api, number); }

GpuSurvey survey_gpus(std::string_view api) {
  return survey_apis([&](std::string_view name) { return api.empty() || api == name; });
}

std::vector<GpuInfo> real_gpus(std::string_view api) {
  GpuSurvey survey = survey_apis(
      [&](std::string_view name) { return api.empty() ? name != "vulkan" || may_have_gpu() : api == name; });
  std::erase_if(survey.gpus, [](const GpuInfo& gpu) { return gpu.kind == GpuInfo::Kind::software; });
  for (const GpuSurvey::Absence& absence : survey.absences) {
    if (api.empty() && survey.gpus.empty() && absence.is_installed)
      log::warning("the CPU is used, because {}", absence.reason);
  }
  return survey.gpus;
}

std::optional<GpuInfo> best_real_gpu() {
  std::vector<GpuInfo> gpus = real_gpus("cuda");
  if (gpus.empty()) gpus = real_gpus();
  return gpus.empty() ? std::nullopt : std::optional(gpus.front());
}

std::string arithmetic_of(const GpuInfo& info, const GpuOptions& options) {
  static const size_t kKernels = kernels_hash();
  return str("{}; {}; {}; {}; infer {} {:x}", info.api, info.name, info.driver, options.is_plain ? "plain" : "fast",
             INFER_VERSION, kKernels);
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
    : info_(std::move(info)),
      arithmetic_(arithmetic_of(info_, options)),
      device_(find_api(info_.api)->open(info_, options)) {
  gpu::Traits& traits = device_->traits;
  traits.submission_work = options.submission_work != 0 ? options.submission_work : submission_work_of(info_, traits);
  if (options.multiprocessors != 0) traits.multiprocessors = options.multiprocessors;
}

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

std::vector<std::span<const Launch>> submissions_of(std::span<const Launch> launches, double most_work) {
  std::vector<std::span<const Launch>> submissions;
  while (!launches.empty()) {
    size_t count = 1;
    for (double work = launches[0].work; count < launches.size() && work + launches[count].work <= most_work; ++count)
      work += launches[count].work;
    submissions.push_back(launches.first(count));
    launches = launches.subspan(count);
  }
  return submissions;
}

double time_limit_of(const GpuInfo& gpu, size_t submissions) {
  return time_limit(gpu.kind == GpuInfo::Kind::software ? 1e6 : 30 + 5.0 * submissions);  // it compiles while it runs
}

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

void throw_lost(const GpuInfo& gpu, std::string_view cause) { throw GpuLost(gpu.name, cause); }

}  // namespace gpu
}  // namespace infer
