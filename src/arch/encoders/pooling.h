// What makes one vector or one score of a text's hidden rows.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/checkpoint.h"
#include "graph/graph.h"

namespace infer {

class Network;

/// With the numbers of GGUF's `pooling_type`.
enum class Pooling : uint32_t { none, mean, first, last, rank };

// These are in users' files: their names, types and meanings cannot change.
namespace embedding_key {
constexpr const char* kNormalizes = "infer.embedding.normalizes";
constexpr const char* kMaxTokens = "infer.embedding.max_tokens";
constexpr const char* kPromptNames = "infer.embedding.prompt_names";
constexpr const char* kPrompts = "infer.embedding.prompts";
constexpr const char* kDefaultPrompt = "infer.embedding.default_prompt_name";
constexpr const char* kTanhLayers = "infer.embedding.tanh_layers";
constexpr const char* kRawScore = "infer.embedding.raw_score";
}  // namespace embedding_key

constexpr const char* kScoreMatrix = "cls.output.weight";
/// Dense layers are dense_2, dense_3 and so on.
constexpr size_t kFirstDenseLayer = 2;

/// The part of an embedding model or a reranker that follows its layers, and how it takes texts.
struct Encoder {
  Pooling pooling;  ///< mean, first or last
  bool ranks = false;
  Graph head;  ///< it may have no nodes
  Value pooled{}, output{};
  std::optional<Value> types;  ///< given to the layers: a one for each token's type, and zeros

  size_t vocabulary_size = 0;
  size_t max_tokens = 0;
  bool normalizes = true;
  bool has_raw_score = false;  ///< or else its sigmoid
  std::map<std::string, std::string> prompts;
  std::string default_prompt;
};

/// Whether the checkpoint gives vectors or scores, and no logits.
bool is_encoder(const Checkpoint& checkpoint);

/// Which rows are pooled.
Pooling pooling_of(const Network& net);

/// After the layers, whose rows have this width.
Encoder build_encoder(Network& net, size_t width);

}  // namespace infer
