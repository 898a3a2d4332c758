// The check that AMX must pass each time the program starts.
#pragma once

#include "kernels/cpu/kernels.h"

namespace infer::cpu {

/// Whether two tables give the same products on a sample: the same bits for quantized weights, and nearly for BF16.
bool products_agree(const Kernels& tested, const Kernels& trusted);

}  // namespace infer::cpu
