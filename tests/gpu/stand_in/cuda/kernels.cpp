// The CUDA kernels, compiled for the host.
// clang-format off
#include "tests/gpu/stand_in/cuda/instructions.h"
#include "kernels/gpu/cuda/all.h"
// clang-format on

namespace infer::gpu {
namespace {

template <class Kernel>
stand_in::Kernel entry(std::string_view name, bool needs_tensor_cores) {
  using Parameters = typename Kernel::Parameters;
  return {name, Kernel::THREADS, sizeof(Parameters), needs_tensor_cores,
          [](const void* parameters) { Kernel{*static_cast<const Parameters*>(parameters)}.main(); }};
}

#define PORTABLE(name, A, B) entry<name<A, B>>(#name "_" #A "_" #B, false),  // NOLINT(bugprone-macro-parentheses)
#define TENSOR(name, A, B) entry<name<A, B>>(#name "_" #A "_" #B, true),     // NOLINT(bugprone-macro-parentheses)

const std::vector<stand_in::Kernel> kAll = {INFER_PORTABLE_KERNELS(PORTABLE) INFER_TENSOR_KERNELS(TENSOR)};

}  // namespace
}  // namespace infer::gpu

const std::vector<stand_in::Kernel>& stand_in::kernels() { return infer::gpu::kAll; }
