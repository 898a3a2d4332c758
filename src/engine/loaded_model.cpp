#include "engine/loaded_model.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/memory.h"
#include "graph/costs.h"

namespace infer {

bool same_vocabulary(const Tokenizer& a, const Tokenizer& b) {
  constexpr size_t kMostPadding = 1024;
  const auto [fewer, more] = std::minmax({a.size(), b.size()});
  if (more - fewer > kMostPadding) return false;
  for (Token token = 0; static_cast<size_t>(token) < fewer; ++token) {
    if (a.piece(token) != b.piece(token) && !a.piece(token).empty() && !b.piece(token).empty()) return false;
  }
  return true;
}

LoadedModel::LoadedModel(Checkpoint opened)
    : checkpoint(std::move(opened)), network(build_graph(checkpoint)), tokenizer(checkpoint.metadata) {
  if (tokenizer.size() > vocabulary_size()) {
    throw Error("the tokenizer has {} tokens, but the embedding has only {} rows", tokenizer.size(), vocabulary_size());
  }
}

uint64_t LoadedModel::weight_bytes() const {
  uint64_t bytes = checkpoint.tensor_bytes();
  for (const Tensor* table : tables_on_disk(network.graph)) bytes = left_after(bytes, table->bytes());
  return bytes;
}

void LoadedModel::adapt(std::span<const Adapter> paths) {
  for (const auto& [path, scale] : paths) {
    if (!std::isfinite(scale)) throw UsageError("the scale of the adapter {} is {}", path, scale);
    adapters.push_back(import_adapter(path, scale, checkpoint));
  }
  network = build_graph(checkpoint, adapters);
}

}  // namespace infer
