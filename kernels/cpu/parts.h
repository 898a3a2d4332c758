// The parts of an instruction set's table that have source files of their own, because each takes long to compile.
#pragma once

#include "kernels/cpu/kernels.h"

namespace infer::cpu::INFER_ISA {

// Each of these passes the encodings that it lacks to the next.
ProductKernel product(Encoding encoding);
ProductKernel small_product(Encoding encoding);
ProductKernel group_product(Encoding encoding);
ProductKernel code_book_product(Encoding encoding);

}  // namespace infer::cpu::INFER_ISA

namespace infer::cpu::INFER_BASE_ISA {

void round_rows(const RoundingJob& job);

}  // namespace infer::cpu::INFER_BASE_ISA
