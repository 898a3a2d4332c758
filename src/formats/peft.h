// What a PEFT folder's adapter_config.json says.
#pragma once

#include "formats/config.h"

namespace infer::peft {

/// Throws unless it is plain LoRA, which adds a product to some matrices and changes nothing else.
void refuse_variants(const Config& config);

/// What the product of each module's factors is multiplied by, given the modules' names and ranks.
std::vector<double> scales_of(const Config& config, const std::vector<std::pair<std::string, size_t>>& modules);

}  // namespace infer::peft
