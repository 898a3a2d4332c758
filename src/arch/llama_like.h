// The configuration keys and tensor names that Llama's descendants share.
#pragma once

#include "arch/importer.h"
#include "arch/rotary.h"

namespace infer {

/// Gives the size of a head.
uint32_t import_sizes(Importer& importer);
/// The query and key projections of a family whose rotary pairs are neighbours in GGUF.
void take_interleaved_heads(Importer& importer);
/// Those of the usual tensors that have not been taken yet, but for the head.
void take_usual_names(Importer& importer);
/// The same with the head.
void import_usual_names(Importer& importer);
/// Sizes, rotary positions and names, for a model whose layers are all alike and gated by SiLU.
void import_llama_like(Importer& importer, void (*take_matrices)(Importer&) = nullptr,
                       const RotaryOptions& rotary = {});

void require_silu(const Config& config);

/// The list `layer_types`, which may be absent. Throws unless it has one of `known` for each layer.
std::vector<std::string> layer_types(const Importer& importer, const std::vector<std::string_view>& known);
/// For each layer, whether `layer_types` calls it `usual` instead of "full_attention" or `other`. Without that list,
/// all are but the last of each `period`.
std::vector<bool> layers_of_type(const Importer& importer, std::string_view usual, size_t period,
                                 std::string_view other = {});
/// A key's number for each layer.
std::vector<int32_t> where(const std::vector<bool>& pattern, uint32_t if_set, uint32_t otherwise);

/// A window in all layers, unless it is null or no shorter than the context.
void import_window(Importer& importer);
/// A window in some. GGUF leaves out the pattern if it has the family's period.
void import_window_pattern(Importer& importer, size_t period);

/// For the norms whose gain is one more than their weight.
Tensor plus_one(const Tensor& tensor);

}  // namespace infer
