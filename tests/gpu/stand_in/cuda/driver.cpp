// A stand-in for NVIDIA's driver library. Every handle is checked, all must be freed with the context, and a kernel may
// not be given another device's memory. These variables change the devices:
//   STAND_IN_DEVICES, STAND_IN_CAPABILITY, STAND_IN_VERSION, STAND_IN_BYTES (of each one's memory),
//   STAND_IN_WATCHDOG (the multiply-adds of bytes after which a graph is stopped),
//   STAND_IN_FAULT (of device 0; see has_fault()), and STAND_IN_AFTER (graphs until that begins).
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "kernels/gpu/parameters.h"
#include "tests/gpu/stand_in/memory.h"

using stand_in::fail;
using stand_in::require;
using stand_in::setting;

struct CUctx_st {
  int users = 0;
  size_t used_bytes = 0;
  long graphs = 0;
};
struct CUmod_st {};
struct CUfunc_st {
  const stand_in::Kernel* kernel;
  unsigned most_launch_bytes = 48 << 10;
};
struct CUgraph_st {
  struct Node {
    const stand_in::Kernel* kernel;
    CUlaunchConfig config;
    std::vector<std::max_align_t> parameters;
  };
  std::vector<Node> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph capture = nullptr;
  std::vector<CUgraphExec> queued;
  bool was_asked = false;
};

namespace {

int capability() { return static_cast<int>(setting("STAND_IN_CAPABILITY", 90)); }
size_t all_bytes() { return setting("STAND_IN_BYTES", 512 << 20); }

struct Block {
  size_t bytes;
  bool is_host;
  CUcontext context;
};

std::array<CUctx_st, 4> contexts;
thread_local CUcontext entered = nullptr;
std::set<const void*> handles;
std::map<std::string_view, CUfunc_st> functions;
std::map<char*, Block> blocks;

void require_context() { require(entered != nullptr && entered->users > 0, "no context is current"); }

/// At the start: "crash-starting", "hang-starting", "crash-loading" and "hang-loading". In a graph: "crash", "hang" and
/// "lost". In products: "wrong", "wrong-when-wide" (for over 256 rows), "wrong-on-tensor-cores", and "inexact".
bool has_fault(std::string_view fault) {
  const char* wanted = std::getenv("STAND_IN_FAULT");
  const bool is_first = entered == nullptr || entered == contexts.data();
  return wanted != nullptr && !fault.empty() && wanted == fault && is_first &&
         contexts[0].graphs >= setting("STAND_IN_AFTER", 0);
}

void misbehave(std::string_view crash, std::string_view hang) {
  if (has_fault(crash)) std::raise(SIGSEGV);
  while (has_fault(hang)) pause();
}

template <class T>
T* known(T* handle) {
  require_context();
  require(handles.contains(handle), "a handle is not alive");
  return handle;
}

template <class T>
CUresult create(T** handle, T value = {}) {
  require_context();
  handles.insert(*handle = new T(std::move(value)));
  return CUDA_SUCCESS;
}

template <class T>
CUresult destroy(T* handle) {
  handles.erase(known(handle));
  delete handle;
  return CUDA_SUCCESS;
}

char* allocate(size_t bytes, bool is_host) {
  require_context();
  const std::span<char> memory = stand_in::allocate(bytes);
  blocks[memory.data()] = {memory.size(), is_host, entered};
  entered->used_bytes += is_host ? 0 : memory.size();
  return memory.data();
}

CUresult release(char* start, bool is_host) {
  require_context();
  require(blocks.contains(start) && blocks[start].is_host == is_host && blocks[start].context == entered,
          "freed memory that was not allocated so");
  const size_t bytes = blocks.extract(start).mapped().bytes;
  entered->used_bytes -= is_host ? 0 : bytes;
  stand_in::release({start, bytes});
  return CUDA_SUCCESS;
}

void require_own_memory(std::span<char* const> words) {
  for (char* const word : words) {
    const auto after = blocks.upper_bound(word);
    if (after == blocks.begin()) continue;
    const auto& [start, block] = *std::prev(after);
    require(word >= start + block.bytes || block.context == entered, "a kernel has another device's memory");
  }
}

void run_node(const CUgraph_st::Node& node) {
  const std::string_view name = node.kernel->name;
  auto parameters = node.parameters;
  if (name.starts_with("stream") || name.starts_with("tile") || name.starts_with("tensor_product")) {
    infer::gpu::Projection& first = reinterpret_cast<infer::gpu::Product*>(parameters.data())->projections[0];
    if (has_fault("wrong") || (has_fault("wrong-when-wide") && first.weights.rows > 256) ||
        (has_fault("wrong-on-tensor-cores") && name.starts_with("tensor_product")))
      first.scale = -first.scale;
    if (has_fault("inexact") && name.ends_with("_4")) first.scale *= 1.000001F;
  }
  stand_in::run_grid([&] { node.kernel->run(parameters.data()); },
                     {node.config.gridDimX, node.config.gridDimY, node.config.gridDimZ}, node.kernel->threads,
                     node.config.sharedMemBytes);
}

CUresult give(auto* place, auto value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
CUresult cuInit(unsigned /*flags*/) {
  misbehave("crash-starting", "hang-starting");
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return give(version, setting("STAND_IN_VERSION", CUDA_VERSION)); }
CUresult cuGetErrorName(CUresult /*result*/, const char** name) { return give(name, "CUDA_ERROR_LAUNCH_FAILED"); }
CUresult cuDeviceGetCount(int* count) { return give(count, setting("STAND_IN_DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice* device, int number) {
  return number < setting("STAND_IN_DEVICES", 1) ? give(device, number) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return give(bytes, all_bytes()); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::strncpy(name, device == 0 ? "Stand-in" : "Other stand-in", size);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, capability() / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, capability() % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 3);
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return give(value, 0);
    default: fail("an attribute is not known");
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  ++contexts[device].users;
  return give(result, &contexts[device]);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  if (--contexts[device].users == 0) contexts[device].graphs = 0;
  if (std::ranges::any_of(contexts, &CUctx_st::users)) return CUDA_SUCCESS;
  require(handles.empty() && blocks.empty(), "something was not freed");
  functions.clear();
  entered = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext wanted) { return give(&entered, wanted); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  require(std::memcmp(image, "\x50\xed\x55\xba", 4) == 0, "the image is no fat binary");
  misbehave("crash-loading", "hang-loading");
  return create(module);
}

CUresult cuModuleUnload(CUmodule module) { return destroy(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  known(module);
  const auto found = std::ranges::find(stand_in::kernels(), name, &stand_in::Kernel::name);
  require(found != stand_in::kernels().end() && (capability() >= 80 || !found->needs_tensor_cores), name);
  return give(function, &functions.try_emplace(found->name, CUfunc_st{&*found}).first->second);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  require(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, "an attribute is not known");
  return give(value, function->kernel->threads);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 99 << 10, "more than a GeForce has");
  return give(&function->most_launch_bytes, value);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  require_context();
  *free = all_bytes() - entered->used_bytes;
  return give(total, all_bytes());
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  require_context();
  if (entered->used_bytes + bytes > all_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  return give(address, reinterpret_cast<CUdeviceptr>(allocate(bytes, false)));
}

CUresult cuMemHostAlloc(void** host, size_t bytes, unsigned flags) {
  require(flags == CU_MEMHOSTALLOC_DEVICEMAP, "the host's memory is not mapped");
  return give(host, allocate(bytes, true));
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  return give(address, reinterpret_cast<CUdeviceptr>(host));
}

CUresult cuMemFree(CUdeviceptr address) { return release(reinterpret_cast<char*>(address), false); }
CUresult cuMemFreeHost(void* host) { return release(static_cast<char*>(host), true); }
CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) { return create(stream); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) { return create(&known(stream)->capture); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return give(graph, std::exchange(known(stream)->capture, nullptr));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** /*extra*/) {
  const stand_in::Kernel& kernel = *function->kernel;
  require(config->blockDimX == kernel.threads && config->blockDimY * config->blockDimZ == 1,
          "a workgroup's size is wrong");
  require(config->gridDimX > 0 && config->gridDimY - 1 < 65535 && config->gridDimZ - 1 < 65535,
          "a grid's size is wrong");
  require(config->sharedMemBytes <= function->most_launch_bytes, "more shared memory than was allowed");
  require(config->numAttrs == 0 || capability() >= 90, "launches overlap only from Hopper on");
  std::vector<std::max_align_t> parameters(kernel.parameter_bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(parameters.data(), arguments[0], kernel.parameter_bytes);
  require_own_memory({static_cast<char* const*>(arguments[0]), kernel.parameter_bytes / sizeof(char*)});
  known(known(config->hStream)->capture)->nodes.push_back({&kernel, *config, parameters});
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long /*flags*/) {
  return create(ready, CUgraphExec_st{*known(graph)});
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  known(stream)->queued.push_back(known(graph));
  return CUDA_SUCCESS;
}

/// The work happens only now, at the second asking.
CUresult cuStreamQuery(CUstream stream) {
  known(stream)->was_asked = !stream->was_asked;
  if (stream->was_asked || has_fault("hang")) return CUDA_ERROR_NOT_READY;
  misbehave("crash", "");
  stand_in::is_hopper = capability() == 90;
  for (CUgraphExec graph : std::exchange(stream->queued, {})) {
    if (has_fault("lost")) return CUDA_ERROR_LAUNCH_FAILED;
    stand_in::multiply_adds = 0;
    std::ranges::for_each(known(graph)->nodes, run_node);
    if (std::cmp_greater(stand_in::multiply_adds, setting("STAND_IN_WATCHDOG", 1L << 60)))
      return CUDA_ERROR_LAUNCH_TIMEOUT;
    ++entered->graphs;
  }
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
