// Answering a request for embeddings or for reranking.
#pragma once

#include "api/embeddings/embeddings.h"
#include "tools/serve/call.h"

namespace infer::cli {

void answer_with_vectors(Call& call, api::EmbeddingDecoder decode, bool ranks = false);

}  // namespace infer::cli
