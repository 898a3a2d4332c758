// The matrix products of the encodings of group_blocks.h.
#include "kernels/cpu/parts.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/unpack_groups.h"

namespace infer::cpu::INFER_ISA {

ProductKernel group_product(Encoding encoding) {
  switch (encoding) {
    case Encoding::g2: return kProductOf<blocks::Group<2>>;
    case Encoding::g3: return kProductOf<blocks::Group<3>>;
    case Encoding::g4: return kProductOf<blocks::Group<4>>;
    case Encoding::g5: return kProductOf<blocks::Group<5>>;
    case Encoding::g6: return kProductOf<blocks::Group<6>>;
    case Encoding::g8: return kProductOf<blocks::Group<8>>;
    case Encoding::g4_wide: return kProductOf<blocks::Group<4, float>>;
    case Encoding::g8_wide: return kProductOf<blocks::Group<8, float>>;
    case Encoding::fp8: return kFloatProductOf<Fp8Block>;
    case Encoding::nf4: return kFloatProductOf<LevelsBlock<blocks::kNf4Levels>>;
    case Encoding::fp4: return kFloatProductOf<LevelsBlock<blocks::kFp4Levels>>;
    case Encoding::p4: return kFloatProductOf<PaletteBlock<4>>;
    case Encoding::p6: return kFloatProductOf<PaletteBlock<6>>;
    case Encoding::p8: return kFloatProductOf<PaletteBlock<8>>;
    case Encoding::nvfp4_wide: return kProductOf<blocks::NVFP4Wide>;
    default: return code_book_product(encoding);
  }
}

}  // namespace infer::cpu::INFER_ISA
