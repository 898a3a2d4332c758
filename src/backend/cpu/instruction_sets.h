// Choosing the table of kernels.
#pragma once

#include <string_view>

#include "kernels/cpu/kernels.h"

namespace infer::cpu {

/// Takes the names that choose_instruction_set() does.
const Kernels& kernels_for(std::string_view instruction_set);

/// The fastest that the table has. `may_round` allows one that rounds its input even for float weights.
ProductKernel choose_product(const Kernels& kernels, Encoding encoding, bool may_round);

}  // namespace infer::cpu
