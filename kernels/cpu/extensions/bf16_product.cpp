// BF16 weights times activations rounded to BF16, two columns to a lane.
#include "kernels/cpu/float_product.h"

namespace infer::cpu {
namespace {

struct ColumnPairs {
  static constexpr size_t kSteps = 1;

  INFER_INLINE static Floats step(const float* input, size_t /*i*/) {
    return as<Floats>(to_bfloats(load<Floats>(input), load<Floats>(input + kLanes)));
  }

  INFER_INLINE static Floats add(Floats sums, Floats weights, Floats step) {
    return add_bfloat_products(sums, as<Words>(weights), as<Words>(step));
  }
};

struct PairBlock {
  using Input = ColumnPairs;
  static constexpr size_t kBytes = sizeof(Floats);

  INFER_INLINE static Floats step(const std::byte* block, size_t /*i*/) { return load<Floats>(block); }
};

}  // namespace

constinit const ProductKernel avx512_bf16_product = kFloatProductOf<PairBlock>;

}  // namespace infer::cpu
