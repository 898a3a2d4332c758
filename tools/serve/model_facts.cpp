#include "tools/serve/model_facts.h"

#include <nlohmann/json.hpp>

#include "arch/encoders/pooling.h"
#include "base/descriptor.h"
#include "chat/format.h"
#include "chat/planner.h"
#include "chat/renderer.h"
#include "library/facts.h"
#include "quantize/presets.h"
#include "tools/serve/access.h"

namespace infer::cli {
namespace {

/// The preset that the file names, or else the encoding of its largest tensor.
std::string quantization_of(const Checkpoint& checkpoint) {
  const std::optional<int64_t> type = checkpoint.metadata.integer("general.file_type");
  if (const auto* preset = type ? find_preset(std::to_string(*type)) : nullptr) return std::string(preset->name);
  if (!checkpoint.packing.empty() || checkpoint.tensors.empty()) return checkpoint.packing;
  return std::string(info(std::ranges::max_element(checkpoint.tensors, {}, &Tensor::packed_bytes)->encoding).name);
}

std::string template_of(const Model& model, const ChatOptions& options) {
  const bool has_one = model.has_chat_template() || !options.chat_template.empty();
  return has_one ? chat_format(model).source_for(options.chat_template, false) : "";
}

}  // namespace

api::ModelCard card_of(const Checkpoint& checkpoint) {
  api::ModelCard card = {.bytes = checkpoint.tensor_bytes(),
                         .format = checkpoint.format,
                         .architecture = checkpoint.metadata.text("general.architecture").value_or(""),
                         .quantization = quantization_of(checkpoint),
                         .parameters = checkpoint.parameters()};
  const auto size = [&](const char* key) {
    return static_cast<size_t>(checkpoint.metadata.integer(str("{}.{}", card.architecture, key)).value_or(0));
  };
  card.layers = size("block_count");
  card.width = size("embedding_length");
  card.context = checkpoint.metadata.integer(embedding_key::kMaxTokens).value_or(size("context_length"));
  card.is_encoder = is_encoder(checkpoint);
  card.ranks = checkpoint.find(kScoreMatrix) != nullptr;
  std::string stamps;
  for (const std::string& file : checkpoint.files) {
    const FileStatus status = status_of(file);
    card.modified = std::max(card.modified, status.written / 1'000'000'000);
    stamps += str("{} {} {} ", status.id, status.size, status.written);
  }
  card.digest = digest_of(stamps);
  return card;
}

api::ModelAbilities abilities_of(const Model& model, const ChatOptions& options) {
  if (!model.generates_text()) return {};
  api::ModelAbilities abilities = {.fills_in = tokenizer_of(model).fim().has_value(),
                                   .sees = model.can_see(),
                                   .chat_template = template_of(model, options),
                                   .system = chat_format(model).system};
  if (abilities.chat_template.empty()) return abilities;
  const chat::Planner planner(model, options);
  abilities.calls_tools = planner.renderer(true).syntax().dialect.calls.has_value();
  abilities.thinks = std::ranges::count(planner.renderer(false).syntax().dialect.thinking, false,
                                        &chat::Dialect::ThinkingTags::is_assumed) > 0;
  return abilities;
}

Json tokenizer_info(const Model& model, const ChatOptions& options, size_t context_size) {
  const Json special = parse_json(chat_format(model).special_tokens, "the special tokens");
  const std::string source = template_of(model, options);
  Json info = {{"add_bos_token", tokenizer_of(model).adds_bos()},
               {"model_max_length", context_size},
               {"chat_template", source.empty() ? Json() : Json(source)}};
  for (const char* name : {"bos_token", "eos_token", "pad_token", "unk_token"}) info[name] = member(special, name);
  return info;
}

}  // namespace infer::cli
