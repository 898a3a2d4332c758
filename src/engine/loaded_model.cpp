#include "engine/loaded_model.h"

#include <algorithm>
#include <utility>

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

ModelGraph LoadedModel::build_network() {
  try {
    if (!tower) return build_graph(checkpoint, adapters);
    for (const std::string* spelling : {&tower->opener, &tower->filler}) {
      if (std::ranges::count(checkpoint.metadata.texts("tokenizer.ggml.tokens"), *spelling) == 0)
        throw Error("the model has no token {}", *spelling);
    }
    return build_graph(checkpoint, adapters, tower.get());
  } catch (const Error& error) {
    if (!std::exchange(tower, nullptr)) throw;
    checkpoint.tower_fault = str("the vision tower does not fit the model: {}", error.what());
    return build_graph(checkpoint, adapters);
  }
}

LoadedModel::LoadedModel(Checkpoint opened, std::vector<LoadedAdapter> own_adapters,
                         std::shared_ptr<const Tower> own_tower)
    : checkpoint(std::move(opened)),
      adapters(std::move(own_adapters)),
      tower(std::move(own_tower)),
      network(build_network()),
      tokenizer(checkpoint.metadata) {
  if (tokenizer.size() > vocabulary_size()) {
    throw Error("the tokenizer has {} tokens, but the embedding has only {} rows", tokenizer.size(), vocabulary_size());
  }
}

uint64_t LoadedModel::weight_bytes() const {
  uint64_t bytes = checkpoint.tensor_bytes();
  for (const Tensor* table : tables_on_disk(network.graph)) bytes = left_after(bytes, table->bytes());
  return bytes;
}

std::shared_ptr<const LoadedModel> without_tower(std::shared_ptr<const LoadedModel> model) {
  if (!model->tower) return model;
  const auto blind = std::make_shared<LoadedModel>(model->checkpoint, model->adapters);
  blind->resident_bytes = model->resident_bytes;
  return blind;
}

}  // namespace infer
