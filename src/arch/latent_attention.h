// Multi-head latent attention (MLA). The cache holds only the latent: each head's key matrix is applied to its query,
// and its value matrix to its result.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

void take_latent_matrices(Importer& importer);
/// With the model's sizes and RoPE.
void import_latent_attention(Importer& importer);

class LatentAttention {
 public:
  /// From the narrow value that the queries are made of, it chooses the positions that each token sees.
  using Chooser = std::function<Value(Value narrow)>;

  explicit LatentAttention(Network& net);

  /// What attn_output takes.
  Value operator()(Value x, const Chooser& choose = {});
  const std::shared_ptr<const RopeParameters>& rope() const { return rope_; }

 private:
  Value norm(std::string_view gain, Value x);
  Value join_heads(Value latents, Value rest);
  std::pair<std::vector<Linear>, std::vector<Linear>> expansions();

  Network& net_;
  size_t heads_, latent_, rope_size_, query_size_, value_size_;
  std::shared_ptr<const RopeParameters> rope_;
};

}  // namespace infer
