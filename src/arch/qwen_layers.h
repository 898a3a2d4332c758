// The layers that Qwen's hybrids share: the gated delta rule, gated attention, and experts beside a gated shared one.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

/// In transformers, consecutive value heads share a key head. In GGUF they do so only for Qwen3-Next. For the later
/// families, those that are as far apart as there are key heads do.
enum class ValueHeads { tiled, consecutive };

/// Sizes, RoPE and the kinds of the layers. An MTP layer becomes one more layer; gives its number, if there is one.
std::optional<uint32_t> import_qwen_hybrid(Importer& importer);
/// Of the delta layers since Qwen3.5, and of the shared expert's gate.
void take_qwen_matrices(Importer& importer);
/// The rest of the delta layers and the usual tensors, after any others that the family has taken. It adds to the
/// norms' weights the one that their gains have over them.
void import_qwen_tensors(Importer& importer, ValueHeads order);
void import_qwen_experts(Importer& importer);

class QwenLayers {
 public:
  QwenLayers(Network& net, ValueHeads order, Activation output_gate = Activation::silu);

  const std::shared_ptr<const RopeParameters>& rope() const { return rope_; }
  bool is_recurrent() const;
  /// What ssm_out takes.
  Value delta_rule(Value x);
  /// What attn_output takes.
  Value gated_attention(Value x, std::optional<Sparsity> sparsity = {});
  Value feed_forward(Value x, std::optional<Value> residual);

 private:
  std::vector<Linear> delta_matrices(size_t width);

  Network& net_;
  ValueHeads order_;
  Activation output_gate_;
  std::shared_ptr<const RopeParameters> rope_;
};

}  // namespace infer
