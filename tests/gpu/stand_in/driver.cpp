// A stand-in for NVIDIA's driver library. Memory starts as NaN and ends at an inaccessible page, every handle is
// checked, and all must be freed with the context. These variables change the device:
//   STAND_IN_CAPABILITY, STAND_IN_VERSION, STAND_IN_BYTES (of memory),
//   STAND_IN_LAUNCHES (graphs until it is lost), and STAND_IN_BROKEN (products are not computed).
#include <cuda.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "tests/gpu/stand_in/workgroup.h"

using stand_in::fail;

struct CUctx_st {};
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
  CUgraphExec queued = nullptr;
};

namespace {

constexpr size_t kPage = 4096;

long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

int capability() { return static_cast<int>(setting("STAND_IN_CAPABILITY", 90)); }
size_t all_bytes() { return setting("STAND_IN_BYTES", 8L << 30); }

struct Block {
  size_t bytes;
  bool is_host;
};

CUctx_st context;
int context_users = 0;
thread_local CUcontext entered = nullptr;
std::set<const void*> handles;
std::map<std::string_view, CUfunc_st> functions;
std::map<char*, Block> blocks;
size_t used_bytes = 0;
long launches = 0;

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(otherwise);
}

void require_context() { require(entered == &context && context_users > 0, "no context is current"); }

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

size_t whole_pages(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

char* allocate(size_t bytes, bool is_host) {
  require_context();
  require(bytes > 0, "an allocation is empty");
  bytes = (bytes + 15) / 16 * 16;
  auto* pages =
      static_cast<char*>(mmap(nullptr, whole_pages(bytes) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, whole_pages(bytes), PROT_READ | PROT_WRITE);
  char* const start = pages + whole_pages(bytes) - bytes;
  std::memset(start, 0xff, bytes);
  blocks[start] = {bytes, is_host};
  used_bytes += is_host ? 0 : bytes;
  return start;
}

CUresult release(char* start, bool is_host) {
  require_context();
  require(blocks.contains(start) && blocks[start].is_host == is_host, "freed memory that was not allocated so");
  const size_t bytes = blocks.extract(start).mapped().bytes;
  used_bytes -= is_host ? 0 : bytes;
  // The addresses are not used again, so a kernel that still has them crashes.
  const bool is_gone = mmap(start + bytes - whole_pages(bytes), whole_pages(bytes), PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  return is_gone ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult give(auto* place, auto value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, setting("STAND_IN_VERSION", CUDA_VERSION)); }
CUresult cuGetErrorName(CUresult /*result*/, const char** name) { return give(name, "CUDA_ERROR_LAUNCH_FAILED"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int number) { return number == 0 ? give(device, 0) : CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return give(bytes, all_bytes()); }

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::strncpy(name, "Stand-in", size);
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

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice /*device*/) {
  ++context_users;
  return give(result, &context);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  if (--context_users > 0) return CUDA_SUCCESS;
  require(handles.empty() && blocks.empty(), "something was not freed");
  functions.clear();
  launches = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext wanted) { return give(&entered, wanted); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  require(std::memcmp(image, "\x50\xed\x55\xba", 4) == 0, "the image is no fat binary");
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
  *free = all_bytes() - used_bytes;
  return give(total, all_bytes());
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (used_bytes + bytes > all_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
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
  known(known(config->hStream)->capture)->nodes.push_back({&kernel, *config, parameters});
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long /*flags*/) {
  return create(ready, CUgraphExec_st{*known(graph)});
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  require(known(stream)->queued == nullptr, "the graph before was not awaited");
  return give(&stream->queued, known(graph));
}

/// The work happens only now.
CUresult cuStreamSynchronize(CUstream stream) {
  CUgraphExec graph = known(std::exchange(known(stream)->queued, nullptr));
  if (++launches > setting("STAND_IN_LAUNCHES", 1L << 60)) return CUDA_ERROR_LAUNCH_FAILED;
  stand_in::is_hopper = capability() == 90;
  for (const CUgraph_st::Node& node : graph->nodes) {
    if (setting("STAND_IN_BROKEN", 0) != 0 && node.kernel->name.starts_with("stream")) continue;
    stand_in::run_grid([&] { node.kernel->run(node.parameters.data()); },
                       {node.config.gridDimX, node.config.gridDimY, node.config.gridDimZ}, node.kernel->threads,
                       node.config.sharedMemBytes);
  }
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
