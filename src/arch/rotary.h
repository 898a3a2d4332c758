// Rotary positions and their scalings: linear, Llama 3's, YaRN, LongRoPE and Gemma 4's.
#pragma once

#include <cstdint>
#include <memory>

#include "graph/ops.h"

namespace infer {

class Importer;
class Network;

/// What a family allows, or does differently.
struct RotaryOptions {
  bool may_be_partial = false;
  bool may_be_long = false;         ///< LongRoPE
  bool has_local_base = false;      ///< for the layers with a window, which are never scaled
  bool yarn_scales_scores = false;  ///< as in DeepSeek, where `mscale_all_dim` goes into the attention's scale
  bool yarn_truncates = true;       ///< in a GGUF file that does not say
  bool yarn_keeps_magnitude = false;
  std::string_view section;  ///< of `rope_parameters`, if that has one for each kind of layer
  std::string_view base_key = "rope.freq_base";
};

/// From `rope_theta` with `rope_scaling`, or from the newer `rope_parameters`.
void import_rope(Importer& importer, uint32_t head_size, const RotaryOptions& options = {});

/// M-RoPE's: how many pairs rotate by the time, and by an image's rows and columns.
void import_rope_sections(Importer& importer, std::vector<int32_t> usual);

enum class Pairing { neighbours, halves };

std::shared_ptr<const RopeParameters> read_rope(Network& network, size_t head_size, Pairing pairing,
                                                const RotaryOptions& options = {});
std::shared_ptr<const RopeParameters> read_local_rope(Network& network, size_t head_size);
/// Without any scaling.
RopeParameters plain_rope(double base, size_t features, Pairing pairing);
/// For the rows that stand for a group of positions, and rotate as its first.
std::shared_ptr<const RopeParameters> for_groups(const RopeParameters& rope, size_t group);
/// What `yarn_scales_scores` multiplies them by.
double yarn_score_factor(const Network& network);

}  // namespace infer
