#include "library/facts.h"

#include <filesystem>

#include "engine/setup.h"
#include "formats/adapter.h"
#include "graph/costs.h"
#include "library/entry.h"
#include "library/tower_file.h"

namespace infer {

bool takes_messages(const Model& model) {
  const ModelEntry& entry = entry_of(model);
  const bool is_ollamas = !entry.preset.name.empty();  // to continue the text would hide that its format is unknown
  return model.has_chat_template() || (is_ollamas && entry.template_choice.tuning != Tuning::base);
}

std::string_view leading_control_token(const Model& model, std::string_view text) {
  const Tokenizer& tokenizer = internals(model)->tokenizer;
  const std::optional<Token> token = tokenizer.added_token_at(text);
  return token && tokenizer.is_control(*token) ? tokenizer.piece(*token) : "";
}

std::string short_name(const std::string& adapter) {
  std::filesystem::path path = std::filesystem::absolute(peft_folder(adapter).value_or(adapter)).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return (path.extension() == ".gguf" ? path.stem() : path.filename()).string();
}

bool same_vocabulary(const Model& a, const Model& b) {
  return a.vocabulary_size() == b.vocabulary_size() &&
         same_vocabulary(internals(a)->tokenizer, internals(b)->tokenizer);
}

size_t token_count(const Model& model) { return internals(model)->tokenizer.size(); }
size_t layer_count(const Model& model) { return internals(model)->network.graph.layers(); }
const Checkpoint& checkpoint_of(const Model& model) { return internals(model)->checkpoint; }
const Checkpoint* tower_of(const Model& model) {
  return model.can_see() ? &internals(model)->tower->checkpoint : nullptr;
}
size_t max_text_tokens(const Model& model) { return internals(model)->network.encoder->max_tokens; }
const Tokenizer& tokenizer_of(const Model& model) { return internals(model)->tokenizer; }
uint64_t bytes_to_read(const Model& model) { return internals(model)->bytes_to_read(); }
bool has_experts_to_stream(const Model& model) { return streamable_bytes(internals(model)->network.graph) > 0; }
Model model_of(std::shared_ptr<const LoadedModel> loaded) { return Model(std::move(loaded)); }
Model model_of(Checkpoint checkpoint) { return model_of(std::make_shared<const LoadedModel>(std::move(checkpoint))); }

uint64_t bytes_of_a_step(const Model& model) { return matrix_bytes(internals(model)->network.graph); }

Survey survey(Checkpoint checkpoint) {
  std::shared_ptr<const Tower> tower = open_tower(checkpoint, "");
  const LoadedModel model(std::move(checkpoint), {}, std::move(tower));
  Survey found = {memory_needs(model, {.most_tokens = kDefaultBatch, .most_outputs = kMostOutputs}), "text"};
  if (const std::optional<Encoder>& encoder = model.network.encoder) {
    found.use = encoder->ranks ? "reranking" : "embeddings";
    found.dimensions = encoder->ranks ? 0 : encoder->head.width(encoder->output);
    found.max_text_tokens = encoder->max_tokens;
  }
  if (model.tower) found.tower = model.tower->checkpoint;
  found.tower_fault = model.checkpoint.tower_fault;
  return found;
}

}  // namespace infer
