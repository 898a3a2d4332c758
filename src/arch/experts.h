// Mixtures of experts, as the families share them.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

struct ExpertNames {
  std::string_view module = "mlp.experts";  ///< within a layer
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

/// In the layers that have them, as a module for each expert or already stacked.
void import_experts(Importer& importer, uint32_t count, const ExpertNames& names = {});

struct Mixture {
  Activation activation = Activation::silu;
  bool normalizes = true;       ///< unless the model's keys say otherwise
  std::optional<Value> logits;  ///< or else ffn_gate_inp makes them
};

/// The weighted sum of each token's experts, plus the residual.
Value mix_experts(Network& net, Value x, std::optional<Value> residual, const Mixture& mixture = {});
/// What ffn_down_shexp takes.
Value shared_expert(Network& net, Value x, size_t inner);

/// residual + Llama's feed-forward layer, or its mixture if the model has experts.
Value add_feed_forward(Network& net, Value x, Value residual);

}  // namespace infer
