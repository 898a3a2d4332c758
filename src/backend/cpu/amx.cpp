#include "backend/cpu/amx.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backend/random_weights.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"

namespace infer::cpu {
namespace {

constexpr size_t kSampleColumns = 768;  // more than a slice
constexpr size_t kSampleTokens = 37;    // two tiles and a part of one

std::vector<float> sample_products(const ProductKernel& kernel, const Tensor& weights,
                                   const std::vector<float>& input) {
  const Buffer prepared(kSampleTokens * kernel.prepared_bytes(kSampleColumns));
  for (size_t t = 0; t < kSampleTokens; ++t) {
    kernel.prepare(&input[t * kSampleColumns], kSampleColumns, t, kSampleTokens, prepared.data());
  }
  std::vector<float> totals(kSampleTokens * kStripRows);
  kernel.multiply(weights.view.get(), kSampleColumns, prepared.data(), kSampleTokens, totals.data());
  return totals;
}

}  // namespace

bool products_agree(const Kernels& tested, const Kernels& trusted) {
  const std::vector<float> input = random_tensor("", {kSampleTokens, kSampleColumns}, Encoding::f32, 1, 1).decode_all();
  return std::ranges::all_of(
      std::array{Encoding::q4_k, Encoding::q6_k, Encoding::q8_0, Encoding::bf16}, [&](Encoding encoding) {
        const Tensor weights = random_tensor("", {kStripRows, kSampleColumns}, encoding, 1, 2).in_memory();
        const float tolerance = encoding == Encoding::bf16 ? 1e-3F : 0;  // totals are about 28
        return std::ranges::equal(sample_products(tested.rounding_product(encoding), weights, input),
                                  sample_products(trusted.rounding_product(encoding), weights, input),
                                  [&](float ours, float theirs) { return std::abs(ours - theirs) <= tolerance; });
      });
}

#ifdef __x86_64__
const Kernels* checked_amx_kernels(const Kernels& vectors) {
  static const Kernels kWithTiles = [&] {
    Kernels kernels = vectors;
    kernels.rounded_bf16 = &amx_bf16_product;
    kernels.product = [](Encoding encoding) {
      ProductKernel kernel = avx512_kernels.product(encoding);
      if (kernel.multiply_with_amx != nullptr) kernel.multiply = kernel.multiply_with_amx;
      return kernel;
    };
    return kernels;
  }();
  static const bool kWorks = [&] {
    if (!INFER_EMULATE_AVX512 && !request_amx()) return false;
    if (products_agree(kWithTiles, vectors)) return true;
    log::warning("AMX gives other products than AVX-512 on this CPU, so it is not used");
    return false;
  }();
  return kWorks ? &kWithTiles : nullptr;
}
#endif

}  // namespace infer::cpu
