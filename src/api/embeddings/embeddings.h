// The requests for embeddings in OpenAI's and Ollama's forms, and for reranking in the form of Jina and Cohere.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "infer/embedder.h"

namespace infer::api {

struct EmbeddingRequest {
  /// A vector for each text. A reranker's has its score alone.
  using Results = std::vector<std::vector<float>>;

  std::vector<PreparedText> texts;
  VectorOptions options;
  /// Gives the response as JSON text, in which a float has no more digits than it needs.
  std::function<std::string(const Results& results, const std::string& model, double seconds)> write;
};

/// The key `model` is left to the caller. It throws an Error or a UsageError that names the bad key or text.
using EmbeddingDecoder = EmbeddingRequest (*)(const Json& body, const Embedder& embedder);

EmbeddingRequest decode_openai_embeddings(const Json& body, const Embedder& embedder);
EmbeddingRequest decode_ollama_embed(const Json& body, const Embedder& embedder);
/// Its older route, for one `prompt`.
EmbeddingRequest decode_ollama_embeddings(const Json& body, const Embedder& embedder);
EmbeddingRequest decode_rerank(const Json& body, const Embedder& embedder);

/// As a JSON list.
std::string vector_text(std::span<const float> vector);
size_t token_count(std::span<const PreparedText> texts);
/// The numbers of the scores from the highest down. Equal ones keep their order.
std::vector<size_t> best_first(std::span<const float> scores);

}  // namespace infer::api
