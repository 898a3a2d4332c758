#include "tools/serve/served_model.h"

namespace infer::cli {

ServedModel::ServedModel(Generator opened, const Dispatcher::Limits& limits, Metrics& metrics)
    : model(opened.model), watch(model, opened.chat.options().draft_model), generator_(std::move(opened)) {
  dispatcher_.emplace(generator_->chat, limits, metrics, watch);
}

ServedModel::ServedModel(const Model& opened, const EngineOptions& options)
    : model(opened), watch(model, std::nullopt) {
  embedder_.emplace(model, options);
}

void ServedModel::refuse_route() const {
  throw Refusal{400, !embedder_ ? "the model generates text; this route needs an embedding model or a reranker"
                     : embedder_->ranks()
                         ? "the model is a reranker; it answers only /v1/rerank"
                         : "the model gives embeddings; it answers only /v1/embeddings and /api/embed"};
}

Generator& ServedModel::generator() {
  if (!generator_) refuse_route();
  return *generator_;
}

Dispatcher& ServedModel::dispatcher() {
  if (!dispatcher_) refuse_route();
  return *dispatcher_;
}

Embedder& ServedModel::embedder(bool ranks) {
  if (!embedder_ || embedder_->ranks() != ranks) refuse_route();
  return *embedder_;
}

}  // namespace infer::cli
