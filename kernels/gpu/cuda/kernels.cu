// The entry points, named as in `stream_12_0`.
#include <string_view>

#include "kernels/gpu/cuda/instructions.h"

#include "kernels/gpu/cuda/all.h"

namespace infer::gpu {

/// Workgroups that must fit on a multiprocessor, which bounds the registers.
constexpr int least_resident(std::string_view name, uint a, uint b) {
  constexpr bool kIsHopper = __CUDA_ARCH__ == 900;      // whose products read one factor from shared memory
  constexpr bool kIsBlackwell = __CUDA_ARCH__ >= 1000;  // for which the compiler takes a few more registers
  if (name == "stream" && b == kRouted && is_float(a)) return 1;
  if (name == "stream")
    return b == kStreamTokens || a == kF32 || !has_planes(a) || (kIsBlackwell && b == 1 && a == kQ4K) ? 1 : 2;
  constexpr uint kMostBits = kIsHopper ? 8 : kIsBlackwell ? 4 : 5;
  if (name == "tensor_product") return b == kLargeTile || !has_planes(a) || weight_bits(a) > kMostBits ? 1 : 2;
  if (name == "flash") return b > 128 ? 1 : b == 128 && !kIsHopper ? 2 : 3;
  return name == "attend" && a == kHalfCache && b != kStoring ? 2 : 1;
}

#define ENTRY(name, A, B)                                                                        \
  extern "C" __global__ void __launch_bounds__(name<A, B>::THREADS, least_resident(#name, A, B)) \
      name##_##A##_##B(const __grid_constant__ name<A, B>::Parameters parameters) {              \
    name<A, B>{parameters}.main();                                                               \
  }

INFER_PORTABLE_KERNELS(ENTRY)
#if INFER_HAS_TENSOR_KERNELS
INFER_TENSOR_KERNELS(ENTRY)
#endif

}  // namespace infer::gpu
