// The matrix products of the encodings of small_blocks.h that need no code book.
#include "kernels/cpu/parts.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/unpack_small.h"

namespace infer::cpu::INFER_ISA {

ProductKernel small_product(Encoding encoding) {
  switch (encoding) {
    case Encoding::tq1_0: return kProductOf<blocks::TQ1_0>;
    case Encoding::tq2_0: return kProductOf<blocks::TQ2_0>;
    case Encoding::q1_0: return kProductOf<blocks::Q1_0>;
    case Encoding::q2_0: return kProductOf<blocks::Q2_0>;
    default: return group_product(encoding);
  }
}

}  // namespace infer::cpu::INFER_ISA
