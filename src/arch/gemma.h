// What all Gemmas share.
#pragma once

#include "arch/importer.h"

namespace infer {

/// The sizes and the usual tensors. Gives the size of a head.
uint32_t import_gemma_like(Importer& importer);

}  // namespace infer
