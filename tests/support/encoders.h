// Running the tiny embedding models and rerankers on their cases.
#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "formats/gguf.h"
#include "infer/embedder.h"
#include "tests/support/models.h"

namespace infer::test {

constexpr const char* kEncoders[] = {
    "bert",  "xlm_roberta",   "nomic_bert",           "modern_bert",          "qwen3",
    "gemma", "bert-reranker", "xlm_roberta-reranker", "modern_bert-reranker", "qwen3-reranker"};

inline std::vector<PreparedText> encoder_cases(const Embedder& embedder) {
  const Json cases = read_json(fixture("encoders/expected.json"));
  const std::string query = cases["query"];
  std::vector<PreparedText> texts;
  std::ranges::transform(cases["texts"].get<std::vector<std::string>>(), std::back_inserter(texts),
                         [&](const std::string& text) {
                           return embedder.ranks() ? embedder.prepare_pair(query, text, true)
                                                   : embedder.prepare(text, {.truncates = true});
                         });
  return texts;
}

/// The scores, or the vectors one after the other.
inline std::vector<float> encoder_results(Embedder& embedder, std::span<const PreparedText> texts) {
  if (embedder.ranks()) return embedder.score(texts);
  std::vector<float> all;
  for (const std::vector<float>& vector : embedder.embed(texts)) all.insert(all.end(), vector.begin(), vector.end());
  return all;
}

/// The largest difference from what sentence-transformers gives with the fixture `name`.
inline float encoder_error(const std::string& path, std::string_view name, const EngineOptions& options) {
  Embedder embedder(Model(path), options);
  return largest_difference(encoder_results(embedder, encoder_cases(embedder)),
                            tensor(read_gguf(fixture("encoders/expected.gguf")), name).decode_all());
}

}  // namespace infer::test
