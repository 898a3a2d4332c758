// The Mamba-2 layer, as the hybrids share it.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

struct Mamba2Sizes {
  uint32_t heads;
  uint32_t head_size;
  uint32_t state_size;
  uint32_t groups;  ///< of heads that share their keys and queries (B and C), and their norm
  uint32_t taps;
};

/// `module` is the layer's, as in "layers.#.mamba".
void take_mamba2_matrices(Importer& importer, std::string_view module);
void import_mamba2(Importer& importer, std::string_view module, const Mamba2Sizes& sizes);

/// What ssm_out takes.
Value mamba2(Network& net, Value x);

}  // namespace infer
