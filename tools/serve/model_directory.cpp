#include "tools/serve/model_directory.h"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "library/facts.h"
#include "library/opening.h"
#include "tools/serve/model_facts.h"

namespace infer::cli {
namespace {

using Choice = ModelDirectory::Choice;

/// A path would show the machine's folders to every client.
std::string public_name(const std::string& model) {
  std::error_code absent;
  return std::filesystem::exists(model, absent) ? short_name(model) : model;
}

/// Ollama's clients add its default tag, and know nothing of our prefix for its models.
std::string plain_name(std::string_view name) {
  if (name.starts_with("ollama:")) name = after(name, ":");
  if (name.ends_with(":latest")) name = name.substr(0, name.rfind(':'));
  return lower_case(name);
}

/// The model, and each of its adapters.
void add_choices(ModelDirectory::Listing model, std::vector<Choice>& choices) {
  const auto listing = std::make_shared<const ModelDirectory::Listing>(std::move(model));
  const std::vector<api::NamedAdapter> adapters = named_adapters(listing->source);
  choices.push_back({listing, listing->name});
  if (!adapters.empty()) choices.back().adapter_scales = api::chosen_scales(adapters, Json::array());
  for (size_t i = 0; i < adapters.size(); ++i)
    choices.push_back({listing, adapters[i].short_name, api::chosen_scales(adapters, i)});
}

const Choice* find_choice(const std::vector<Choice>& choices, const std::string& name) {
  if (const auto exact = std::ranges::find(choices, name, &Choice::name); exact != choices.end()) return &*exact;
  std::vector<std::string> meant = {plain_name(name)};
  for (const hub::CatalogueEntry& entry : hub::catalogue()) {
    if (entry.name == meant[0]) meant.push_back(plain_name(entry.target));
  }
  for (const std::string& each : meant) {
    const auto found = std::ranges::find(choices, each, [](const Choice& choice) { return plain_name(choice.name); });
    if (found != choices.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

ModelDirectory::ModelDirectory(const GenerationFlags& flags, std::vector<ModelSource> sources,
                               std::span<const std::string> aliases)
    : flags_(flags), has_given_models_(!sources.empty()) {
  if (sources.size() == 1 && aliases.size() > 1) aliases = aliases.last(1);
  if (!aliases.empty() && aliases.size() != sources.size()) throw UsageError("give one --alias for each -m, or none");
  for (size_t i = 0; i < sources.size(); ++i) {
    std::string name = aliases.empty() || aliases[i].empty() ? public_name(sources[i].name) : aliases[i];
    add_choices({std::move(name), std::move(sources[i])}, choices_);
  }
  for (const Choice& choice : choices_) {
    if (std::ranges::count(choices_, choice.name, &Choice::name) > 1)
      throw UsageError("two models or adapters are called {}; name the models with --alias", quote(choice.name));
  }
}

void ModelDirectory::look_at_machine() {
  std::vector<Choice> found;
  for (const hub::LocalModel& model : hub::list_local()) {
    Listing listing = {model.name == model.path ? short_name(model.path) : model.name, ModelSource(model.name)};
    listing.source.path = model.path;
    add_choices(std::move(listing), found);
  }
  const std::scoped_lock lock(mutex_);
  choices_ = std::move(found);
}

std::vector<Choice> ModelDirectory::choices() const {
  const std::scoped_lock lock(mutex_);
  return choices_;
}

std::vector<Choice> ModelDirectory::all() {
  if (!has_given_models_) look_at_machine();
  return choices();
}

Choice ModelDirectory::choose(const std::string& name, bool must_match) {
  std::vector<Choice> known = choices();
  if (has_given_models_ && known.size() == 1 && !must_match) return known[0];
  if (const Choice* found = find_choice(known, name)) return *found;
  known = all();
  if (const Choice* found = find_choice(known, name)) return *found;
  if (known.empty())
    throw api::Refusal{404, "this machine has no models; get one with `infer pull`", "model_not_found"};
  if (name.empty() && known.front().listing == known.back().listing) return known[0];

  std::vector<std::string_view> names(known.size());
  std::ranges::transform(known, names.begin(), &Choice::name);
  if (name.empty()) throw api::Refusal{400, str("the request names no model; choose from {}", join(names, ", "))};
  throw api::Refusal{404, str("there is no model {}; choose from {}", quote(name), join(names, ", ")),
                     "model_not_found"};
}

Choice ModelDirectory::renewed(const Choice& choice) {
  if (!has_given_models_) look_at_machine();
  return choose(choice.name);
}

api::ModelCard ModelDirectory::card(const Choice& choice) {
  const std::string& path = choice.listing->source.path;
  const std::scoped_lock lock(reading_);
  try {
    if (!cards_.contains(path)) cards_.emplace(path, card_of(open_checkpoint(path)));
  } catch (const std::exception& error) {
    log::debug("{} cannot be described: {}", choice.name, error.what());
    return {.name = choice.name};
  }
  api::ModelCard card = cards_.at(path);
  card.name = choice.name;
  if (flags_.context_size() != 0 && !card.is_encoder) card.context = flags_.context_size();
  return card;
}

api::ModelAbilities ModelDirectory::abilities(const Choice& choice) {
  const Listing& listing = *choice.listing;
  const std::string key = listing.name + listing.source.path;
  const std::scoped_lock lock(reading_);
  try {
    if (!abilities_.contains(key)) abilities_.emplace(key, abilities_of(listing.source.open(), flags_.chat_options()));
  } catch (const std::exception& error) {
    throw failure_to_load(listing.name, error);
  }
  return abilities_.at(key);
}

api::Refusal failure_to_load(const std::string& name, const std::exception& cause) {
  log::warning("{} cannot be loaded: {}", name, cause.what());
  return {503, str("the model {} cannot be loaded; the server's log says why", quote(name)), "model_failed_to_load"};
}

}  // namespace infer::cli
