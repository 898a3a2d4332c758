// What the program's commands ask about a model, beyond the public interface.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/memory_use.h"
#include "formats/checkpoint.h"
#include "infer/model.h"
#include "text/tokenizer.h"

namespace infer {

/// Whether a plain prompt is a user's message to this model, rather than a text to continue.
bool takes_messages(const Model& model);

/// The spelling of the control token that the text starts with. Empty if there is none.
std::string_view leading_control_token(const Model& model, std::string_view text);

/// The last part of its path, without ".gguf".
std::string short_name(const std::string& adapter);

/// Whether each id stands for the same text in both.
bool same_vocabulary(const Model& a, const Model& b);
/// Without the rows that only pad the logits.
size_t token_count(const Model& model);
size_t layer_count(const Model& model);

const Checkpoint& checkpoint_of(const Model& model);
/// Of weights that no file holds.
Model model_of(Checkpoint checkpoint);
/// Null unless it can see.
const Checkpoint* tower_of(const Model& model);
/// Of a text for an embedding model or a reranker.
size_t max_text_tokens(const Model& model);
const Tokenizer& tokenizer_of(const Model& model);
/// Of the weights that take no memory yet.
uint64_t bytes_to_read(const Model& model);
bool has_experts_to_stream(const Model& model);
/// Of the matrices that one token goes through.
uint64_t bytes_of_a_step(const Model& model);

/// What a checkpoint does and needs, with the default options and the vision tower that it would find.
struct Survey {
  MemoryNeeds memory;
  std::string_view use;             ///< "text", "embeddings" or "reranking"
  size_t dimensions = 0;            ///< of its embeddings
  size_t max_text_tokens = 0;       ///< unless it generates text
  std::optional<Checkpoint> tower;  ///< if it can see
  std::string tower_fault;          ///< if it has one that cannot be used
};

/// Throws unless the checkpoint can run.
Survey survey(Checkpoint checkpoint);

}  // namespace infer
