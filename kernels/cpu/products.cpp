// The matrix products of floats and of the encodings of blocks.h.
#include "kernels/cpu/float_product.h"
#include "kernels/cpu/parts.h"
#include "kernels/cpu/product.h"

namespace infer::cpu::INFER_ISA {

ProductKernel product(Encoding encoding) {
  switch (encoding) {
    case Encoding::f32: return kFloatProductOf<F32Block>;
    case Encoding::f16: return kFloatProductOf<F16Block>;
    case Encoding::bf16: return kFloatProductOf<BF16Block>;
    case Encoding::q4_0: return kProductOf<blocks::Q4_0>;
    case Encoding::q4_1: return kProductOf<blocks::Q4_1>;
    case Encoding::q5_0: return kProductOf<blocks::Q5_0>;
    case Encoding::q5_1: return kProductOf<blocks::Q5_1>;
    case Encoding::q8_0: return kProductOf<blocks::Q8_0>;
    case Encoding::q2_k: return kProductOf<blocks::Q2_K>;
    case Encoding::q3_k: return kProductOf<blocks::Q3_K>;
    case Encoding::q4_k: return kProductOf<blocks::Q4_K>;
    case Encoding::q5_k: return kProductOf<blocks::Q5_K>;
    case Encoding::q6_k: return kProductOf<blocks::Q6_K>;
    case Encoding::iq4_nl: return kProductOf<blocks::IQ4_NL>;
    case Encoding::iq4_xs: return kProductOf<blocks::IQ4_XS>;
    case Encoding::mxfp4: return kProductOf<blocks::MXFP4>;
    case Encoding::nvfp4: return kProductOf<blocks::NVFP4>;
    default: return small_product(encoding);
  }
}

}  // namespace infer::cpu::INFER_ISA
