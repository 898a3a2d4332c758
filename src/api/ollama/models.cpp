// What Ollama's API says of models.
#include <nlohmann/json.hpp>

#include "api/ollama/ollama.h"
#include "base/format.h"

namespace infer::api::ollama {
namespace {

std::string parameter_size(uint64_t parameters) {
  const auto count = static_cast<double>(parameters);
  return count >= 1e9   ? str("{:.1f}B", count / 1e9)
         : count >= 1e6 ? str("{:.0f}M", count / 1e6)
                        : str("{:.0f}K", count / 1e3);
}

Json details_of(const ModelCard& card) {
  return {{"parent_model", ""},
          {"format", card.format},
          {"family", card.architecture},
          {"families", Json::array({card.architecture})},
          {"parameter_size", parameter_size(card.parameters)},
          {"quantization_level", card.quantization}};
}

Json entry_of(const ModelCard& card) {
  return {{"name", card.name},  {"model", card.name},    {"modified_at", timestamp(card.modified)},
          {"size", card.bytes}, {"digest", card.digest}, {"details", details_of(card)}};
}

}  // namespace

Json tags(std::span<const ModelCard> cards) {
  Json list = Json::array();
  for (const ModelCard& card : cards) list.push_back(entry_of(card));
  return {{"models", std::move(list)}};
}

Json loaded_models(std::span<const ModelCard> cards) {
  Json list = Json::array();
  for (const ModelCard& card : cards) {
    // No time unloads a model. Ollama's own program shows so late a date as "Forever".
    list.emplace_back(entry_of(card))
        .update({{"expires_at", "2300-01-01T00:00:00Z"},
                 {"size_vram", card.bytes_on_gpu},
                 {"context_length", card.context},
                 {"device", card.device},
                 {"requests", card.requests}});
  }
  return {{"models", std::move(list)}};
}

Json shown_model(const ModelCard& card, const ModelAbilities& abilities) {
  Json capabilities = {card.ranks ? "reranking" : card.is_encoder ? "embedding" : "completion"};
  if (abilities.sees) capabilities.push_back("vision");
  if (abilities.calls_tools) capabilities.push_back("tools");
  if (abilities.thinks) capabilities.push_back("thinking");
  if (abilities.fills_in) capabilities.push_back("insert");
  // Front ends set their limits by the context length here, so it is the server's, and not the trained one.
  const Json info = {
      {"general.architecture", card.architecture},       {"general.basename", card.name},
      {"general.parameter_count", card.parameters},      {card.architecture + ".context_length", card.context},
      {card.architecture + ".block_count", card.layers}, {card.architecture + ".embedding_length", card.width}};
  return {{"modelfile", ""},
          {"parameters", str("num_ctx {}", card.context)},
          {"template", abilities.chat_template},
          {"system", abilities.system},
          {"details", details_of(card)},
          {"model_info", info},
          {"capabilities", capabilities},
          {"modified_at", timestamp(card.modified)}};
}

/// Clients compare `version` with that of the Ollama which first had what they need, so it is not ours.
Json version() { return {{"version", "0.14.0"}, {"infer", INFER_VERSION}}; }

}  // namespace infer::api::ollama
