// The CUDA driver. A recording is a graph, whose kernels overlap from Hopper on.
#include "backend/gpu/device.h"
#include "base/error.h"

#if INFER_HAS_CUDA
#include <cuda.h>

#include <map>
#include <thread>

#include "base/machine.h"
#include "base/shared_library.h"

namespace infer::gpu {
namespace {

// The header renames most functions to their latest version, so a name is expanded before it is quoted.
#define INFER_QUOTE(name) #name
#define INFER_FUNCTION(name) decltype(&::name) name = library[INFER_QUOTE(name)]  // NOLINT(bugprone-macro-parentheses)

struct Api {
  SharedLibrary library{kCudaLibrary, "no NVIDIA driver is installed, or it is too old"};
  INFER_FUNCTION(cuInit);
  INFER_FUNCTION(cuDriverGetVersion);
  INFER_FUNCTION(cuGetErrorName);
  INFER_FUNCTION(cuDeviceGetCount);
  INFER_FUNCTION(cuDeviceGet);
  INFER_FUNCTION(cuDeviceGetName);
  INFER_FUNCTION(cuDeviceGetAttribute);
  INFER_FUNCTION(cuDeviceTotalMem);
  INFER_FUNCTION(cuDevicePrimaryCtxRetain);
  INFER_FUNCTION(cuDevicePrimaryCtxRelease);
  INFER_FUNCTION(cuCtxSetCurrent);
  INFER_FUNCTION(cuModuleLoadData);
  INFER_FUNCTION(cuModuleUnload);
  INFER_FUNCTION(cuModuleGetFunction);
  INFER_FUNCTION(cuFuncGetAttribute);
  INFER_FUNCTION(cuFuncSetAttribute);
  INFER_FUNCTION(cuMemGetInfo);
  INFER_FUNCTION(cuMemAlloc);
  INFER_FUNCTION(cuMemFree);
  INFER_FUNCTION(cuMemHostAlloc);
  INFER_FUNCTION(cuMemHostGetDevicePointer);
  INFER_FUNCTION(cuMemFreeHost);
  INFER_FUNCTION(cuStreamCreate);
  INFER_FUNCTION(cuStreamDestroy);
  INFER_FUNCTION(cuStreamQuery);
  INFER_FUNCTION(cuStreamBeginCapture);
  INFER_FUNCTION(cuStreamEndCapture);
  INFER_FUNCTION(cuLaunchKernelEx);
  INFER_FUNCTION(cuGraphInstantiateWithFlags);
  INFER_FUNCTION(cuGraphDestroy);
  INFER_FUNCTION(cuGraphLaunch);
  INFER_FUNCTION(cuGraphExecDestroy);

  std::string name_of(CUresult result) const {
    const char* name = nullptr;
    return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : str("error {}", static_cast<int>(result));
  }

  int attribute(CUdevice device, CUdevice_attribute which) const {
    int value = 0;
    cuDeviceGetAttribute(&value, which, device);
    return value;
  }

  /// 75 for Turing, 80 for Ampere, 90 for Hopper.
  int capability(CUdevice device) const {
    return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }
};

std::string version_text(int version) { return str("{}.{}", version / 1000, version % 1000 / 10); }

/// Of shared memory, beyond what the kernel declares.
size_t launch_bytes(const Variant& variant) {
  constexpr size_t kHalfBytes = 2;
  if (variant.kernel == Kernel::tensor_product)
    return product_stages(variant.b) * variant.b * kHalfColumns * kHalfBytes;
  if (variant.kernel != Kernel::flash) return 0;
  return kFlashStages * (variant.b + flash_features(variant.b)) * kPagePositions * kHalfBytes;
}

template <class Handle>
using SharedHandle = std::shared_ptr<std::remove_pointer_t<Handle>>;

class CudaDevice final : public Device {
 public:
  CudaDevice(GpuInfo gpu, const GpuOptions& options) : gpu_(std::move(gpu)) {
    check(api_.cuDeviceGet(&card_, static_cast<int>(gpu_.number)));
    const int capability = api_.capability(card_);
    traits = {
        .multiprocessors = static_cast<size_t>(api_.attribute(card_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
        .streams = 2,
        .matrices = capability >= 80 && !options.is_plain ? Traits::Matrices::tensor_cores : Traits::Matrices::none,
        .overlaps = capability >= 90 && !options.is_plain};
    CUcontext context = nullptr;
    check(api_.cuDevicePrimaryCtxRetain(&context, card_));
    context_.reset(context, [this](CUcontext /*released*/) {
      if (!is_stuck_) api_.cuDevicePrimaryCtxRelease(card_);
    });
    enter();
    CUmodule module = nullptr;
    check(api_.cuModuleLoadData(&module, embedded_file("kernels.fatbin").data()));
    module_ = own(module, api_.cuModuleUnload);
    CUstream stream = nullptr;
    check(api_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    stream_ = own(stream, api_.cuStreamDestroy);
  }

  uint64_t free_bytes() const override {
    enter();
    size_t free = 0;
    size_t total = 0;
    check(api_.cuMemGetInfo(&free, &total));
    return free;
  }

  Memory allocate(size_t bytes, Place place) override {
    enter();
    CUdeviceptr address = 0;
    if (place == Place::device) {
      check(api_.cuMemAlloc(&address, bytes));
      return {address, nullptr, own(this, [this, address](void* /*device*/) { api_.cuMemFree(address); })};
    }
    void* host = nullptr;
    check(api_.cuMemHostAlloc(&host, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    const std::shared_ptr<void> owner = own(host, api_.cuMemFreeHost);
    check(api_.cuMemHostGetDevicePointer(&address, host, 0));
    return {address, static_cast<std::byte*>(host), owner};
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    enter();
    for (const Launch& launch : launches) function(launch.variant);  // none may be loaded during the capture
    auto recording = std::make_unique<CudaRecording>(*this);
    for (const std::span<const Launch> some : submissions_of(launches, traits.submission_work))
      recording->graphs.push_back(capture(some));
    return recording;
  }

 private:
  struct CudaRecording final : Recording {
    explicit CudaRecording(CudaDevice& owner) : device(owner) {}

    void run() override {
      device.enter();
      for (const SharedHandle<CUgraphExec>& graph : graphs)
        device.check(device.api_.cuGraphLaunch(graph.get(), device.stream_.get()));
      device.await_stream(time_limit_of(device.gpu_, graphs.size()));
    }

    CudaDevice& device;
    std::vector<SharedHandle<CUgraphExec>> graphs;
  };

  struct Function {
    CUfunction handle = nullptr;
    int threads = 0;
    int shared_bytes = 0;
  };

  void check(CUresult result) const {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) throw_out_of_memory(gpu_);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      throw Error("the driver of {} is too old for this build's CUDA {}; update it", gpu_.name,
                  version_text(CUDA_VERSION));
    if (result != CUDA_SUCCESS) throw_lost(gpu_, api_.name_of(result));
  }

  /// The caller may be on another thread than last time.
  void enter() const { check(api_.cuCtxSetCurrent(context_.get())); }

  template <class T>
  std::shared_ptr<T> own(T* handle, auto release) {
    return {handle, [this, release](T* released) {
              if (is_stuck_) return;
              api_.cuCtxSetCurrent(context_.get());
              release(released);
            }};
  }

  SharedHandle<CUgraphExec> capture(std::span<const Launch> launches) {
    check(api_.cuStreamBeginCapture(stream_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    CUresult launched = CUDA_SUCCESS;
    for (size_t i = 0; i < launches.size() && launched == CUDA_SUCCESS; ++i) launched = start(launches[i], i > 0);
    CUgraph graph = nullptr;
    const CUresult ended = api_.cuStreamEndCapture(stream_.get(), &graph);
    const SharedHandle<CUgraph> captured = graph != nullptr ? own(graph, api_.cuGraphDestroy) : nullptr;
    check(launched);
    check(ended);
    CUgraphExec ready = nullptr;
    check(api_.cuGraphInstantiateWithFlags(&ready, graph, 0));
    return own(ready, api_.cuGraphExecDestroy);
  }

  /// The driver's own wait spins too, but has no limit.
  void await_stream(double seconds) {
    constexpr double kSpinning = 0.1;
    const Stopwatch stopwatch;
    while (true) {
      const double waited = stopwatch.seconds();  // before asking, since the process may be suspended in between
      if (const CUresult result = api_.cuStreamQuery(stream_.get()); result != CUDA_ERROR_NOT_READY)
        return check(result);
      if (waited > seconds) break;
      if (waited > kSpinning) std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    is_stuck_ = true;
    throw_lost(gpu_, "it does not answer");
  }

  const Function& function(const Variant& variant) {
    if (const auto found = functions_.find(variant); found != functions_.end()) return found->second;
    Function made;
    const std::string name = str("{}_{}_{}", variant.name(), variant.a, variant.b);
    check(api_.cuModuleGetFunction(&made.handle, module_.get(), name.c_str()));
    // Each kernel's launch bounds are its exact size.
    check(api_.cuFuncGetAttribute(&made.threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, made.handle));
    made.shared_bytes = static_cast<int>(launch_bytes(variant));
    if (made.shared_bytes > 0)
      check(api_.cuFuncSetAttribute(made.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, made.shared_bytes));
    return functions_[variant] = made;
  }

  CUresult start(const Launch& launch, bool follows_another) {
    const Function& kernel = functions_.at(launch.variant);
    CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config = {.gridDimX = launch.workgroups[0],
                                   .gridDimY = launch.workgroups[1],
                                   .gridDimZ = launch.workgroups[2],
                                   .blockDimX = static_cast<unsigned>(kernel.threads),
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = static_cast<unsigned>(kernel.shared_bytes),
                                   .hStream = stream_.get(),
                                   .attrs = &overlap,
                                   .numAttrs = traits.overlaps && follows_another ? 1U : 0U};
    void* arguments[] = {const_cast<std::byte*>(launch.parameters.data())};
    return api_.cuLaunchKernelEx(&config, kernel.handle, arguments, nullptr);
  }

  const Api api_;
  GpuInfo gpu_;
  CUdevice card_ = 0;
  /// Freeing anything would then wait for ever, also for the others that share the context.
  static inline std::atomic<bool> is_stuck_ = false;
  SharedHandle<CUcontext> context_;
  SharedHandle<CUmodule> module_;
  SharedHandle<CUstream> stream_;
  std::map<Variant, Function> functions_;
};

}  // namespace

std::vector<GpuInfo> list_cuda() {
  constexpr int kTuring = 75;
  const Api api;
  int version = 0;
  api.cuDriverGetVersion(&version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    throw UnusableDriver("the NVIDIA driver has CUDA {}, and this build needs {}; update it", version_text(version),
                         CUDA_VERSION / 1000);
  }
  const CUresult started = api.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return {};
  if (started != CUDA_SUCCESS) throw UnusableDriver("the NVIDIA driver does not start ({})", api.name_of(started));
  int count = 0;
  api.cuDeviceGetCount(&count);
  const std::string release = nvidia_driver_release();
  const std::string driver = str("CUDA {}{}{}", version_text(version), release.empty() ? "" : ", driver ", release);
  std::vector<GpuInfo> gpus;
  for (int number = 0; number < count; ++number) {
    CUdevice card = 0;
    char name[256] = {};
    size_t bytes = 0;
    if (api.cuDeviceGet(&card, number) != CUDA_SUCCESS || api.capability(card) < kTuring) continue;
    api.cuDeviceGetName(name, sizeof name - 1, card);
    api.cuDeviceTotalMem(&bytes, card);
    const bool is_integrated = api.attribute(card, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    gpus.push_back({"cuda", static_cast<size_t>(number), name, driver,
                    is_integrated ? GpuInfo::Kind::integrated : GpuInfo::Kind::discrete, bytes});
  }
  if (gpus.empty() && count > 0) throw UnusableDriver("the NVIDIA card is older than Turing; try --device vulkan");
  return gpus;
}

std::unique_ptr<Device> open_cuda(const GpuInfo& gpu, const GpuOptions& options) {
  return std::make_unique<CudaDevice>(gpu, options);
}

}  // namespace infer::gpu
#else
namespace infer::gpu {

std::vector<GpuInfo> list_cuda() { throw Error("this build was made without nvcc"); }
std::unique_ptr<Device> open_cuda(const GpuInfo& /*gpu*/, const GpuOptions& /*options*/) { return nullptr; }

}  // namespace infer::gpu
#endif
