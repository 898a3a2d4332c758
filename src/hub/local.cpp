#include "hub/local.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "hub/cache.h"
#include "hub/hub.h"
#include "hub/ollama.h"
#include "hub/selection.h"

namespace infer::hub {
namespace {

struct Snapshot {
  std::string folder;
  Files present;
  std::optional<Files> listing;  ///< the hub's, if it is known
  Files listed;                  ///< that, or else the same as `present`

  Snapshot(const Cache& cache, const std::string& commit)
      : folder(cache.snapshot(commit)),
        present(cache.present_files(commit)),
        listing(cache.listed_files(commit)),
        listed(listing.value_or(present)) {}

  /// Whether the file is a draft or the like, which only the sizes of files that are not here may show.
  bool is_side_file(const std::string& path) const {
    return std::ranges::any_of(gguf_models(listed),
                               [&](const GgufModel& model) { return model.is_side_file && model.shards[0] == path; });
  }

  /// Only weights are held to their listed size, since users edit the other files.
  bool holds(const Selection& selection) const {
    const auto exists = [&](const std::string& path) { return present.contains(path); };
    const auto whole = [&](const std::string& path) {
      return exists(path) && (!listed.contains(path) || present.at(path) >= listed.at(path));
    };
    return std::ranges::all_of(selection.settings, exists) && std::ranges::all_of(selection.weights, whole);
  }

  uint64_t bytes(const Selection& selection) const {
    uint64_t sum = 0;
    for (const auto* paths : {&selection.settings, &selection.extras, &selection.weights}) {
      for (const std::string& path : *paths) sum += present.contains(path) ? present.at(path) : 0;
    }
    return sum;
  }

  std::string path(const Selection& selection) const {
    return selection.entry.empty() ? folder : folder + "/" + selection.entry;
  }
};

/// The cache is shared with programs that keep classifiers, and models for sound and images, there.
bool is_for_us(const Json& config, const Selection& selection) {
  if (std::ranges::count(selection.settings, "modules.json") > 0) return true;
  if (!config.contains("architectures")) return true;
  const std::string classes = dump_json(config.at("architectures"));
  const auto has = [&](const char* word) { return classes.find(word) != std::string::npos; };
  // A model that also sees images has the same class as a translator, which has no text_config.
  return has("ForCausalLM") || has("LMHeadModel") ||
         (has("ForSequenceClassification") && member(config, "id2label").size() == 1) ||
         (has("ForConditionalGeneration") && config.contains("text_config"));
}

struct Candidate {
  Selection selection;
  std::vector<std::string> quants;  ///< that may select it, the shortest first
};

std::vector<Candidate> candidates(const Snapshot& snapshot, const std::string& repository) {
  std::vector<Candidate> found;
  for (const GgufModel& model : gguf_models(snapshot.present)) {
    found.push_back(
        {{.entry = model.shards[0], .weights = model.shards}, {model.label(), model.stem, model.shards[0]}});
  }
  try {
    const Selection folder = select_folder(snapshot.listed, {repository}, false, snapshot.folder);
    if (is_for_us(read_json(snapshot.folder + "/config.json"), folder))
      found.push_back({folder, {"", folder.weights.back()}});
  } catch (const Error& error) {
    log::debug("no model folder in {}: {}", snapshot.folder, error.what());
  }
  return found;
}

/// The shortest name that leads to `path`, which may be the path itself.
std::string name_for(const std::string& path, ModelName name, const Candidate& candidate) {
  if (name.repository.find('/') == std::string::npos) return path;
  for (const std::string& quant : candidate.quants) {
    name.quant = quant;
    if (find_local(name, false, Match::exact) == path) return name.text();
  }
  return path;
}

const char* format_of(const Selection& selection) {
  if (!selection.entry.empty()) return "gguf";
  return selection.weights[0].starts_with("pytorch_model") ? "pytorch" : "safetensors";
}

}  // namespace

std::optional<std::string> find_local(const ModelName& name, bool tokenizer_only, Match match) {
  const Cache cache(name.repository);
  for (const std::string& commit : cache.commits(name.revision)) {
    const Snapshot snapshot(cache, commit);
    try {
      const Files& files = match == Match::nearest ? snapshot.present : snapshot.listed;
      const Selection selection = select_files(files, name, tokenizer_only, snapshot.folder);
      // Without the hub's whole list, a file may have been chosen only because the right one is not here.
      if (selection.is_variant && (match == Match::nearest || !snapshot.listing)) continue;
      if (match == Match::certain && !snapshot.listing && name.quant.empty() && !selection.entry.empty()) continue;
      if (match == Match::nearest && snapshot.is_side_file(selection.entry)) continue;
      if (snapshot.holds(selection)) return snapshot.path(selection);
    } catch (const Error& error) {
      log::debug("not in {}: {}", snapshot.folder, error.what());
    }
  }
  return std::nullopt;
}

std::vector<LocalModel> list_repository(const std::string& repository) {
  std::vector<LocalModel> models;
  const Cache cache(repository);
  for (const std::string& revision : cache.revisions()) {
    std::set<std::string> seen;  // older commits of a model are not listed
    for (const std::string& commit : cache.commits(revision)) {
      const Snapshot snapshot(cache, commit);
      for (const Candidate& candidate : candidates(snapshot, repository)) {
        const Selection& selection = candidate.selection;
        const std::string path = snapshot.path(selection);
        if (!snapshot.holds(selection) || !seen.insert(selection.entry).second) continue;
        if (std::ranges::count(models, path, &LocalModel::path) > 0) continue;
        models.push_back({.name = name_for(path, {.repository = repository, .revision = revision}, candidate),
                          .format = format_of(selection),
                          .bytes = snapshot.bytes(selection),
                          .path = path});
      }
    }
  }
  return models;
}

std::vector<LocalModel> list_local() {
  std::vector<LocalModel> models = ollama::list_store();
  for (LocalModel& model : ollama::list_cache()) models.push_back(std::move(model));
  for (const std::string& repository : Cache::repositories()) {
    for (LocalModel& model : list_repository(repository)) models.push_back(std::move(model));
  }
  std::ranges::sort(models, {}, &LocalModel::name);
  return models;
}

}  // namespace infer::hub
