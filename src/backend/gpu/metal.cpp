// The Metal driver, through the Objective-C runtime. Kernels are compiled from source when first needed, and read the
// mapped weights in place.
#include <algorithm>
#include <map>
#include <set>

#include "backend/gpu/device.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shared_library.h"

namespace infer::gpu {
namespace {

using Object = void*;
using Owned = std::shared_ptr<void>;

struct Size {
  size_t width, height, depth;
};

// From Metal's headers.
constexpr size_t kSharedStorage = 0;
constexpr size_t kReadAndWrite = 3;
constexpr size_t kApple7Family = 1007;
constexpr size_t kMetal3Family = 5001;
constexpr size_t kLanguageVersion3 = 3 << 16;
constexpr size_t kConcurrent = 1;
constexpr size_t kScopeOfBuffers = 1;
constexpr size_t kCompleted = 4;
constexpr size_t kUint = 33;
constexpr size_t kBool = 53;
constexpr long kOutOfMemory = 8;

/// Without it, kernels that must agree could fuse different products and sums.
constexpr std::string_view kPreamble =
    "#pragma METAL fp contract(off)\n#include <metal_stdlib>\nusing namespace metal;\n";

/// Metal's source does not hold a workgroup's size. A portable kernel has it in its SPIR-V's OpExecutionMode LocalSize.
size_t threads_of(const Variant& variant) {
  if (variant.kernel == Kernel::float_stream || variant.kernel == Kernel::float_experts)
    return size_t{kFloatStreamRows} / 4 * 32;
  if (variant.kernel == Kernel::simdgroup_flash || variant.kernel == Kernel::simdgroup_product) return 256;
  const auto* word = reinterpret_cast<const uint32_t*>(embedded_file(str("{}.spv", variant.name())).data()) + 5;
  while ((word[0] & 0xffff) != 16 || word[2] != 17) word += word[0] >> 16;
  return word[3];
}

class Runtime {
 public:
  template <class Result = Object, class... Arguments>
  Result send(Object receiver, const char* selector, Arguments... arguments) const {
    Result (*const typed)(Object, void*, Arguments...) = send_;
    return typed(receiver, selector_(selector), arguments...);
  }

  /// For an object whose method's name begins with "new", "alloc" or "copy".
  Owned own(Object object) const {
    return {object, [this](Object released) { send<void>(released, "release"); }};
  }

  /// Null if the system is too old to have the class.
  Owned make(const char* class_name) const { return own(send(class_(class_name), "new")); }
  Object string(const std::string& text) const {
    return send(class_("NSString"), "stringWithUTF8String:", text.c_str());
  }

  std::string text(Object string) const {
    const char* bytes = send<const char*>(string, "UTF8String");
    return bytes != nullptr ? bytes : "";
  }

  /// Objects that nobody owns live as long as this does.
  Owned pool() const { return {push_pool_(), pop_pool_}; }
  Owned devices() const { return own(copy_devices_()); }
  std::string system_version() const {
    return text(send(send(class_("NSProcessInfo"), "processInfo"), "operatingSystemVersionString"));
  }

 private:
  SharedLibrary metal_{kMetalLibrary, "it needs macOS"};
  SharedLibrary objects_{"/usr/lib/libobjc.A.dylib", "it needs macOS"};
  Object (*copy_devices_)() = metal_["MTLCopyAllDevices"];
  SharedLibrary::Symbol send_ = objects_["objc_msgSend"];
  void* (*selector_)(const char*) = objects_["sel_registerName"];
  Object (*class_)(const char*) = objects_["objc_getClass"];
  void* (*push_pool_)() = objects_["objc_autoreleasePoolPush"];
  void (*pop_pool_)(void*) = objects_["objc_autoreleasePoolPop"];
};

class MetalDevice final : public Device {
 public:
  MetalDevice(GpuInfo gpu, const GpuOptions& options) : gpu_(std::move(gpu)) {
    const Owned pool = objc_.pool();
    device_ = objc_.own(objc_.send(objc_.send(objc_.devices().get(), "objectAtIndex:", gpu_.number), "retain"));
    queue_ = objc_.own(objc_.send(device_.get(), "newCommandQueue"));
    fence_ = objc_.own(objc_.send(device_.get(), "newFence"));
    if (const Owned wish = objc_.make("MTLResidencySetDescriptor")) {  // from macOS 15 on
      Object error = nullptr;
      resident_ = objc_.own(objc_.send(device_.get(), "newResidencySetWithDescriptor:error:", wish.get(), &error));
      if (resident_) objc_.send<void>(queue_.get(), "addResidencySet:", resident_.get());
    }
    // Metal does not tell the number of cores. Too many workgroups cost less than too few.
    traits = {.multiprocessors = 64,
              .streams = 2,
              .matrices = options.is_plain ? Traits::Matrices::none : Traits::Matrices::simdgroup,
              .reads_in_place = true,
              .overlaps = true};
  }

  uint64_t free_bytes() const override {
    return left_after(gpu_.bytes, objc_.send<uint64_t>(device_.get(), "currentAllocatedSize"));
  }

  Memory allocate(size_t bytes, Place /*place*/) override {
    const Object buffer = objc_.send(device_.get(), "newBufferWithLength:options:", bytes, kSharedStorage);
    if (buffer == nullptr) throw_out_of_memory(gpu_);
    return hold(buffer, 0);
  }

  Memory borrow(std::span<const std::byte> bytes) override {
    const size_t offset = reinterpret_cast<uintptr_t>(bytes.data()) % memory_page_bytes();
    const Object buffer =
        objc_.send(device_.get(), "newBufferWithBytesNoCopy:length:options:deallocator:", bytes.data() - offset,
                   round_up(offset + bytes.size(), memory_page_bytes()), kSharedStorage, Object{});
    return buffer != nullptr ? hold(buffer, offset) : Memory{};
  }

  void compile(std::span<const Launch> launches) override {
    const Owned pool = objc_.pool();
    for (const Launch& launch : launches) pipeline(launch.variant);
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    return std::make_unique<MetalRecording>(*this, launches);
  }

 private:
  /// Metal cannot submit commands twice, so they are encoded at each run.
  struct MetalRecording final : Recording {
    MetalRecording(MetalDevice& owner, std::span<const Launch> all) : device(owner), launches(all.begin(), all.end()) {}
    void run() override { device.encode_and_wait(launches); }

    MetalDevice& device;
    std::vector<Launch> launches;
  };

  struct Pipeline {
    Owned state;
    size_t threads;
  };

  Memory hold(Object buffer, size_t offset) {
    buffers_.insert(buffer);
    objc_.send<void>(resident_.get(), "addAllocation:", buffer);
    has_new_buffers_ = true;
    return {objc_.send<uint64_t>(buffer, "gpuAddress") + offset, objc_.send<std::byte*>(buffer, "contents") + offset,
            Owned(buffer, [this](Object released) {
              buffers_.erase(released);
              objc_.send<void>(resident_.get(), "removeAllocation:", released);
              objc_.send<void>(resident_.get(), "commit");
              objc_.send<void>(released, "release");
            })};
  }

  [[noreturn]] void fail(Object error) const {
    const std::string cause = objc_.text(objc_.send(error, "localizedDescription"));
    throw_lost(gpu_, printable(cause.substr(0, 200)));
  }

  Object library_of(const Variant& variant) {
    Owned& library = libraries_[variant.kernel];
    if (library) return library.get();
    const std::string source = str("{}{}", kPreamble, embedded_file(str("{}.metal", variant.name())));
    const Owned options = objc_.make("MTLCompileOptions");
    objc_.send<void>(options.get(), "setLanguageVersion:", kLanguageVersion3);
    objc_.send<void>(options.get(), "setFastMathEnabled:", false);
    Object error = nullptr;
    library = objc_.own(
        objc_.send(device_.get(), "newLibraryWithSource:options:error:", objc_.string(source), options.get(), &error));
    if (library == nullptr) fail(error);
    return library.get();
  }

  const Pipeline& pipeline(const Variant& variant) {
    if (const auto found = pipelines_.find(variant); found != pipelines_.end()) return found->second;
    const size_t threads = threads_of(variant);
    Object error = nullptr;
    const Owned given = objc_.make("MTLFunctionConstantValues");
    const uint values[] = {variant.a, variant.b, 32, 1};  // by the ids in prelude.glsl
    for (size_t id = 0; id < std::size(values); ++id)
      objc_.send<void>(given.get(), "setConstantValue:type:atIndex:", &values[id], id < 3 ? kUint : kBool, id);
    const Owned function = objc_.own(objc_.send(
        library_of(variant), "newFunctionWithName:constantValues:error:", objc_.string("main0"), given.get(), &error));
    if (function == nullptr) fail(error);
    const Owned wish = objc_.make("MTLComputePipelineDescriptor");
    objc_.send<void>(wish.get(), "setComputeFunction:", function.get());
    objc_.send<void>(wish.get(), "setMaxTotalThreadsPerThreadgroup:", threads);
    const Owned state = objc_.own(
        objc_.send(device_.get(), "newComputePipelineStateWithDescriptor:options:reflection:error:", wish.get(),
                   size_t{0}, Object{}, &error));
    if (state == nullptr) fail(error);
    return pipelines_[variant] = {state, threads};
  }

  /// Metal cannot see what the kernels reach by address, so barriers and a fence keep them in order.
  Object submit(std::span<const Launch> launches) {
    const Object commands = objc_.send(queue_.get(), "commandBuffer");
    const Object encoder = objc_.send(commands, "computeCommandEncoderWithDispatchType:", kConcurrent);
    if (!resident_) {
      const std::vector<Object> all(buffers_.begin(), buffers_.end());
      objc_.send<void>(encoder, "useResources:count:usage:", all.data(), all.size(), kReadAndWrite);
    }
    if (std::exchange(has_submitted_, true)) objc_.send<void>(encoder, "waitForFence:", fence_.get());
    for (const Launch& launch : launches) {
      const Pipeline& kernel = pipeline(launch.variant);
      if (!launch.is_beside) objc_.send<void>(encoder, "memoryBarrierWithScope:", kScopeOfBuffers);
      objc_.send<void>(encoder, "setComputePipelineState:", kernel.state.get());
      objc_.send<void>(encoder, "setBytes:length:atIndex:", launch.parameters.data(), launch.parameters.size(),
                       size_t{0});
      objc_.send<void>(encoder, "dispatchThreadgroups:threadsPerThreadgroup:",
                       Size{launch.workgroups[0], launch.workgroups[1], launch.workgroups[2]},
                       Size{kernel.threads, 1, 1});
    }
    objc_.send<void>(encoder, "updateFence:", fence_.get());
    objc_.send<void>(encoder, "endEncoding");
    objc_.send<void>(commands, "commit");
    return commands;
  }

  /// The system itself ends a submission that hangs.
  void encode_and_wait(std::span<const Launch> launches) {
    const Owned pool = objc_.pool();
    compile(launches);  // an encoder may not be left open
    if (std::exchange(has_new_buffers_, false)) {
      objc_.send<void>(resident_.get(), "commit");
      objc_.send<void>(resident_.get(), "requestResidency");
    }
    std::vector<Object> submitted;
    for (const std::span<const Launch> some : submissions_of(launches, traits.submission_work))
      submitted.push_back(submit(some));
    for (const Object commands : submitted) objc_.send<void>(commands, "waitUntilCompleted");
    for (const Object commands : submitted) {
      if (objc_.send<size_t>(commands, "status") == kCompleted) continue;
      const Object error = objc_.send(commands, "error");
      if (objc_.send<long>(error, "code") == kOutOfMemory) throw_out_of_memory(gpu_);
      fail(error);
    }
  }

  const Runtime objc_;
  GpuInfo gpu_;
  Owned device_;
  Owned queue_;
  Owned fence_;
  Owned resident_;  ///< a set of all buffers, or else null, to which a message does nothing
  std::set<Object> buffers_;
  bool has_new_buffers_ = false;
  bool has_submitted_ = false;
  std::map<Kernel, Owned> libraries_;
  std::map<Variant, Pipeline> pipelines_;
};

}  // namespace

std::vector<GpuInfo> list_metal() {
  const Runtime objc;
  if (embedded_file("copy.metal").empty()) throw Error("this build was made without glslc or spirv-cross");
  const Owned pool = objc.pool();
  const Owned devices = objc.devices();
  std::vector<GpuInfo> gpus;
  for (size_t number = 0; number < objc.send<size_t>(devices.get(), "count"); ++number) {
    const Object device = objc.send(devices.get(), "objectAtIndex:", number);
    if (!objc.send<bool>(device, "supportsFamily:", kApple7Family) ||
        !objc.send<bool>(device, "supportsFamily:", kMetal3Family))
      continue;
    gpus.push_back({"metal", number, objc.text(objc.send(device, "name")), "macOS " + objc.system_version(),
                    GpuInfo::Kind::integrated, objc.send<uint64_t>(device, "recommendedMaxWorkingSetSize"),
                    std::min(kLargestGpuTensor, objc.send<uint64_t>(device, "maxBufferLength"))});
  }
  if (gpus.empty()) throw Error("it needs Apple silicon and macOS 13");
  return gpus;
}

std::unique_ptr<Device> open_metal(const GpuInfo& gpu, const GpuOptions& options) {
  return std::make_unique<MetalDevice>(gpu, options);
}

}  // namespace infer::gpu
