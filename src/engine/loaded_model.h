// A checkpoint as a model that can run.
#pragma once

#include <mutex>

#include "arch/network.h"
#include "arch/towers/tower.h"
#include "formats/checkpoint.h"
#include "infer/model.h"
#include "text/tokenizer.h"

namespace infer {
namespace grammar {
class TokenTrie;
}  // namespace grammar

/// Whether each id stands for the same text in both. Padding is ignored, since converters differ in it.
bool same_vocabulary(const Tokenizer& a, const Tokenizer& b);

/// Throws unless the checkpoint can run.
struct LoadedModel {
  /// If the tower does not fit, the model goes without it, and its checkpoint has the reason as `tower_fault`.
  explicit LoadedModel(Checkpoint opened, std::vector<LoadedAdapter> own_adapters = {},
                       std::shared_ptr<const Tower> own_tower = nullptr);

  size_t vocabulary_size() const {
    return network.encoder ? network.encoder->vocabulary_size : network.graph.width(network.logits);
  }
  /// Without the tables that stay on the disk.
  uint64_t weight_bytes() const;
  /// Of those weights, what takes no memory yet.
  uint64_t bytes_to_read() const { return weight_bytes() - resident_bytes; }

  Checkpoint checkpoint;
  std::vector<LoadedAdapter> adapters;
  std::shared_ptr<const Tower> tower;  ///< if the model can see
  ModelGraph network;
  Tokenizer tokenizer;
  uint64_t resident_bytes = 0;  ///< of the weights that are copied into memory, or locked there

  /// Made for the first constraint.
  mutable std::shared_ptr<const grammar::TokenTrie> trie;
  mutable std::once_flag has_trie;

 private:
  ModelGraph build_network();
};

/// One whose graph takes tokens alone.
std::shared_ptr<const LoadedModel> without_tower(std::shared_ptr<const LoadedModel> model);

}  // namespace infer
