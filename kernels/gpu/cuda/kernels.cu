// The entry points, named as in `stream_12_0`.
#include "kernels/gpu/cuda/instructions.h"

#include "kernels/gpu/cuda/all.h"

namespace infer::gpu {

/// Workgroups that must fit on a multiprocessor, which bounds the registers.
constexpr int least_resident(uint threads, uint variant) {
  return threads == kStreamThreads && variant != kStreamTokens ? 2 : 1;
}

#define ENTRY(name, A, B)                                                                                   \
  extern "C" __global__ void __launch_bounds__(name<A, B>::THREADS, least_resident(name<A, B>::THREADS, B)) \
      name##_##A##_##B(const __grid_constant__ name<A, B>::Parameters parameters) {                         \
    name<A, B>{parameters}.main();                                                                          \
  }

INFER_PORTABLE_KERNELS(ENTRY)
#if INFER_HAS_TENSOR_KERNELS
INFER_TENSOR_KERNELS(ENTRY)
#endif

}  // namespace infer::gpu
