// The kernels for Intel's AMX, which must earn their place each time the program starts.
#pragma once

#include "kernels/cpu/kernels.h"

namespace infer::cpu {

/// Whether two tables give the same products on a sample: the same bits for quantized weights, and nearly for BF16.
bool products_agree(const Kernels& tested, const Kernels& trusted);

/// `vectors` with the products in AMX. Null if the system refuses the tiles, or their results differ. For x86 alone.
const Kernels* checked_amx_kernels(const Kernels& vectors);

}  // namespace infer::cpu
