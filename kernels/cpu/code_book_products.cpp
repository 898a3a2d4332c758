// The matrix products of the encodings with a code book.
#include "kernels/cpu/parts.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/unpack_code_books.h"

namespace infer::cpu::INFER_ISA {

ProductKernel code_book_product(Encoding encoding) {
  switch (encoding) {
    case Encoding::iq1_s: return kProductOf<blocks::IQ1_S>;
    case Encoding::iq1_m: return kProductOf<blocks::IQ1_M>;
    case Encoding::iq2_xxs: return kProductOf<blocks::IQ2_XXS>;
    case Encoding::iq2_xs: return kProductOf<blocks::IQ2_XS>;
    case Encoding::iq2_s: return kProductOf<blocks::IQ2_S>;
    case Encoding::iq3_xxs: return kProductOf<blocks::IQ3_XXS>;
    case Encoding::iq3_s: return kProductOf<blocks::IQ3_S>;
    default: return {};
  }
}

}  // namespace infer::cpu::INFER_ISA
