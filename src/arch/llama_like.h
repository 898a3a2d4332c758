// The configuration keys and tensor names that Llama's descendants share.
#pragma once

#include "arch/importer.h"
#include "arch/rotary.h"

namespace infer {

/// Transforms the query and key projections, given their number of heads.
using HeadTransform = Tensor (*)(const Tensor& tensor, size_t heads);

/// Gives the size of a head.
uint32_t import_sizes(Importer& importer);
/// Those of the usual tensors that have not been taken yet.
void import_usual_names(Importer& importer, HeadTransform attention = nullptr);
/// Both, with rotary positions, for a model whose layers are all alike and gated by SiLU.
void import_llama_like(Importer& importer, HeadTransform attention = nullptr, const RotaryOptions& rotary = {});

void require_silu(const Config& config);

/// For each layer, whether `layer_types` calls it `usual` instead of "full_attention". Without that list, all are but
/// the last of each `period`.
std::vector<bool> layers_of_type(const Importer& importer, std::string_view usual, size_t period);

/// A window in all layers, unless it is null or no shorter than the context.
void import_window(Importer& importer);
/// A window in some. GGUF leaves out the pattern if it has the family's period.
void import_window_pattern(Importer& importer, size_t period);

/// For the norms whose gain is one more than their weight.
Tensor plus_one(const Tensor& tensor);

}  // namespace infer
