// A checkpoint as a model that can run.
#pragma once

#include <mutex>

#include "arch/network.h"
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
  explicit LoadedModel(Checkpoint opened);

  /// They are local paths.
  void adapt(std::span<const Adapter> paths);

  size_t vocabulary_size() const { return network.graph.width(network.logits); }
  /// Without the tables that stay on the disk.
  uint64_t weight_bytes() const;
  /// Of those weights, what takes no memory yet.
  uint64_t bytes_to_read() const { return weight_bytes() - resident_bytes; }

  Checkpoint checkpoint;
  ModelGraph network;
  Tokenizer tokenizer;
  std::vector<LoadedAdapter> adapters;
  uint64_t resident_bytes = 0;  ///< of the weights that are copied into memory, or locked there

  /// Made for the first constraint.
  mutable std::shared_ptr<const grammar::TokenTrie> trie;
  mutable std::once_flag has_trie;
};

}  // namespace infer
