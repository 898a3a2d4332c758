// The models that a server offers, by the names that its clients use.
#pragma once

#include <map>
#include <mutex>

#include "api/model_card.h"
#include "tools/flags/generator.h"

namespace infer::cli {

/// A name in a request is only ever compared with those here, so it cannot lead to a path or a download.
/// Any threads may share it.
class ModelDirectory {
 public:
  struct Listing {
    std::string name;
    ModelSource source;
  };

  /// What a name stands for.
  struct Choice {
    std::shared_ptr<const Listing> listing;
    std::string name;                                  ///< for the answer
    std::optional<std::vector<float>> adapter_scales;  ///< if there are adapters to choose from
  };

  /// Without sources, it has the models on this machine. Each alias names the source in its place.
  ModelDirectory(const GenerationFlags& flags, std::vector<ModelSource> sources, std::span<const std::string> aliases);

  bool has_given_models() const { return has_given_models_; }
  /// The models and their adapters.
  std::vector<Choice> all();
  /// Throws a Refusal if there is none. A server that was given one model takes any name for it.
  Choice choose(const std::string& name, bool must_match = false);

  /// For a model that is about to be loaded, which may have been pulled anew or removed since it was listed.
  Choice renewed(const Choice& choice);

  /// These read the model's files once. The card of one that cannot be read has only its name.
  api::ModelCard card(const Choice& choice);
  api::ModelAbilities abilities(const Choice& choice);

 private:
  void look_at_machine();
  std::vector<Choice> choices() const;

  const GenerationFlags& flags_;
  const bool has_given_models_;

  mutable std::mutex mutex_;
  std::vector<Choice> choices_;

  std::mutex reading_;  ///< for the rest, which is by path and by name
  std::map<std::string, api::ModelCard> cards_;
  std::map<std::string, api::ModelAbilities> abilities_;
};

/// For the requests of a model that cannot be opened. The cause, which may show the machine's folders, goes to the log.
api::Refusal failure_to_load(const std::string& name, const std::exception& cause);

}  // namespace infer::cli
