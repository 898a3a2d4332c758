// The public Model and Constraint, put together from the hub, the engine and the chat layer.
#include "infer/model.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "api/openai/messages.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/log.h"
#include "chat/planner.h"
#include "engine/loaded_model.h"
#include "hub/hub.h"
#include "library/chat_format.h"
#include "library/opening.h"
#include "library/repack_cache.h"
#include "library/tower_file.h"

namespace infer {

Model::Model(const std::string& name) : Model(name, {}) {}

Model::Model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj)
    : Model(name, adapters, mmproj, nullptr) {}

Model open_model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj,
                 const RepackCache* cache) {
  return {name, adapters, mmproj, cache};
}

Model::Model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj,
             const RepackCache* cache) {
  Checkpoint checkpoint = cache != nullptr ? cache->open(hub::resolve(name)) : open_checkpoint(hub::resolve(name));
  ModelEntry entry = {hub::preset_of(name)};
  entry.template_choice = choose_template(checkpoint, entry.preset);
  remember(entry.template_choice, checkpoint.metadata);
  std::vector<Adapter> local(adapters.begin(), adapters.end());
  for (Adapter& adapter : local) adapter.name = hub::resolve(adapter.name);
  for (const std::string& own : entry.preset.adapters) local.push_back({own});
  std::vector<LoadedAdapter> imported;
  for (const auto& [path, scale] : local) {
    if (!std::isfinite(scale)) throw UsageError("the scale of the adapter {} is {}", path, scale);
    imported.push_back(import_adapter(path, scale, checkpoint));
  }
  if (mmproj == "") checkpoint.tower_fault = "its vision tower is switched off";
  std::shared_ptr<const Tower> tower =
      mmproj == "" ? nullptr : open_tower(checkpoint, mmproj.value_or(entry.preset.projector));
  const auto loaded = std::make_shared<LoadedModel>(std::move(checkpoint), std::move(imported), std::move(tower));
  if (mmproj && !mmproj->empty() && !loaded->tower) throw Error("{}", loaded->checkpoint.tower_fault);
  loaded_ = loaded;
  format_ = std::make_shared<ChatFormat>(chat_format_of(loaded->checkpoint.metadata, entry));
  entry_ = std::make_shared<ModelEntry>(std::move(entry));
}

bool Model::generates_text() const { return !loaded_->network.encoder; }

bool Model::can_see() const { return loaded_->tower != nullptr; }

size_t Model::vocabulary_size() const { return loaded_->vocabulary_size(); }

size_t Model::context_length() const { return loaded_->network.context_length; }

Sampling Model::recommended_sampling() const {
  Sampling sampling;
  const auto take = [&]<class Number>(const char* name, Number& field, double least, double most) {
    try {
      const std::optional<double> value = loaded_->checkpoint.metadata.number(str("general.sampling.{}", name));
      if (value && !(*value >= least && *value <= most)) throw Error("the model's sampling {} is {}", name, *value);
      if (value) field = static_cast<Number>(*value);
    } catch (const Error& error) {
      log::warning("{}; the default is used", error.what());
    }
  };
  take("temp", sampling.temperature, 0, 100);
  take("top_k", sampling.top_k, 0, INT32_MAX);
  take("top_p", sampling.top_p, 0, 1);
  take("min_p", sampling.min_p, 0, 1);
  take("xtc_probability", sampling.xtc_probability, 0, 1);
  take("xtc_threshold", sampling.xtc_threshold, 0, 1);
  take("penalty_repeat", sampling.repeat_penalty, 0.01, 100);
  take("penalty_last_n", sampling.repeat_last_n, -1, INT32_MAX);
  try {
    const Json parameters = parse_json(entry_->preset.parameters, "the model's parameters");
    for (const auto& [name, value] : parameters.items()) api::set_by_name(sampling, name, value);
  } catch (const UsageError& error) {
    throw Error("among the model's parameters, {}", error.what());
  }
  return sampling;
}

std::vector<Token> Model::tokenize(std::string_view text) const { return loaded_->tokenizer.encode(text); }

std::string_view Model::piece(Token token) const {
  const bool is_padding = token >= std::ssize(loaded_->tokenizer) && static_cast<size_t>(token) < vocabulary_size();
  return is_padding ? std::string_view() : loaded_->tokenizer.piece(token);
}

bool Model::has_chat_template() const { return format_->source || format_->stand_in != nullptr; }

std::vector<Token> Model::chat_prompt(std::span<const Message> messages, const ChatOptions& options) const {
  Json list = Json::array();
  for (const Message& message : messages) list.push_back({{"role", message.role}, {"content", message.content}});
  return chat::Planner(*this, options).plan({.messages = api::read_messages(list), .continues = false})->request.prompt;
}

Constraint Constraint::of_json_schema(const Model& model, std::string_view schema) {
  return chat::Planner::constraint(model, {AnswerFormat::Kind::json_schema, std::string(schema)});
}

Constraint Constraint::of_grammar(const Model& model, std::string_view grammar) {
  return chat::Planner::constraint(model, {AnswerFormat::Kind::grammar, std::string(grammar)});
}

}  // namespace infer
