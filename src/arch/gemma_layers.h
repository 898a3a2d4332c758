// The layers that Gemma 3n and 4 share: attention whose last layers take earlier keys, and an embedding for each layer.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"

namespace infer {

void take_layer_embedding_matrices(Importer& importer);
void import_layer_embeddings(Importer& importer);

class SharedKeyAttention {
 public:
  /// The last layer of each `period` has no window, unless the model's keys say otherwise.
  SharedKeyAttention(Network& net, size_t period, size_t local_head_size);

  /// What attn_output takes.
  Value operator()(Value x);

 private:
  /// The layers without a window, or those with one.
  struct Kind {
    size_t head_size;
    std::shared_ptr<const RopeParameters> rope;
    size_t window = 0;
    std::optional<QueryKeyValue> latest;  ///< of the last layer that has keys of its own
  };

  QueryKeyValue project(Value x, const Heads& heads);

  Network& net_;
  size_t period_;
  Kind kinds_[2];
};

class LayerEmbeddings {
 public:
  explicit LayerEmbeddings(Network& net);

  /// The layer's embedding, gated by x and brought to its width.
  Value operator()(Value x);

 private:
  Network& net_;
  size_t own_width_;
  Tensor table_;
  std::vector<Linear> projections_;
  std::vector<float> gain_;
};

}  // namespace infer
