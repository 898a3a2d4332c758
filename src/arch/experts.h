// Mixtures of experts, as the families share them.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

struct ExpertNames {
  std::string_view module = "mlp.experts";  ///< within a layer
  std::string_view gate = "gate_proj";      ///< empty if they have none
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

/// In the layers that have them, as a module for each expert or already stacked.
void import_experts(Importer& importer, uint32_t count, const ExpertNames& names = {});

/// The keys with which DeepSeek's configurations, and those modelled on them, say how experts are chosen.
void import_routing(Importer& importer, Scoring scoring, bool has_groups = true);
/// That, with their dense first layers and their shared experts.
void import_shared_and_routed(Importer& importer, Scoring scoring, bool has_groups = true);

/// As the members of Elementwise.
struct Gating {
  Activation activation = Activation::silu;
  float limit = 0;
  float factor_limit = 0;
};

struct Mixture {
  Gating gating;
  bool is_gated = true;  ///< or else the activation is of ffn_up_exps
  // These two hold unless the model's keys say otherwise.
  Scoring scoring = Scoring::softmax;
  bool normalizes = true;
  double scale = 1;
  std::optional<Value> logits;  ///< or else ffn_gate_inp makes them
  std::optional<Value> preset;  ///< as Route's
};

/// The weighted sum of each token's experts, plus the residual.
Value mix_experts(Network& net, Value x, std::optional<Value> residual, const Mixture& mixture = {});
/// What ffn_down_shexp takes.
Value shared_expert(Network& net, Value x, size_t inner, const Gating& gating = {});

/// residual + a dense layer in the first layers, and the shared experts and the routed ones in the others.
Value add_shared_and_routed(Network& net, Value x, Value residual, const Mixture& mixture);
/// residual + Llama's feed-forward layer, or its mixture if the model has experts.
Value add_feed_forward(Network& net, Value x, Value residual);

}  // namespace infer
