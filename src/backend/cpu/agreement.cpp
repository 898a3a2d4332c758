#include "backend/cpu/agreement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "backend/random_weights.h"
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
  const Buffer scratch(kScratchFloats * sizeof(float));
  kernel.multiply(weights.view.get(), kSampleColumns, prepared.data(), kSampleTokens, totals.data(),
                  scratch.data<float>());
  return totals;
}

}  // namespace

bool products_agree(const Kernels& tested, const Kernels& trusted) {
  const std::vector<float> input = random_tensor("", {kSampleTokens, kSampleColumns}, Encoding::f32, 1, 1).decode_all();
  return std::ranges::all_of(
      std::array{Encoding::q4_k, Encoding::q6_k, Encoding::q8_0, Encoding::bf16}, [&](Encoding encoding) {
        const Tensor weights = random_tensor("", {kStripRows, kSampleColumns}, encoding, 1, 2).in_memory();
        const float tolerance = encoding == Encoding::bf16 ? 1e-3F : 0;  // totals are about 28
        return std::ranges::equal(sample_products(choose_product(tested, encoding, true), weights, input),
                                  sample_products(choose_product(trusted, encoding, true), weights, input),
                                  [&](float ours, float theirs) { return std::abs(ours - theirs) <= tolerance; });
      });
}

}  // namespace infer::cpu
