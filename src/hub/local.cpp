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
  Files listed;  ///< the same as `present` if the hub's listing is not known

  Snapshot(const Cache& cache, const std::string& commit)
      : folder(cache.snapshot(commit)),
        present(cache.present_files(commit)),
        listed(cache.listed_files(commit).value_or(present)) {}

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

/// The cache is shared with programs that keep encoders, and models for sound and images, there.
bool generates_text(const Json& config) {
  if (!config.contains("architectures")) return true;
  const std::string classes = dump_json(config.at("architectures"));
  const auto has = [&](const char* word) { return classes.find(word) != std::string::npos; };
  // A model that also sees images has the same class as a translator, which has no text_config.
  return has("ForCausalLM") || has("LMHeadModel") ||
         (has("ForConditionalGeneration") && config.contains("text_config"));
}

struct Candidate {
  Selection selection;
  std::vector<std::string> quants;  ///< that may select it, the shortest first
};

std::vector<Candidate> candidates(const Snapshot& snapshot, const std::string& repository) {
  std::vector<Candidate> found;
  for (const GgufModel& model : gguf_models(snapshot.present)) {
    found.push_back({{.entry = model.shards[0], .weights = model.shards}, {model.label(), model.stem}});
  }
  try {
    Selection folder = select_folder(snapshot.listed, {repository}, false, snapshot.folder);
    if (generates_text(read_json(snapshot.folder + "/config.json"))) found.push_back({std::move(folder), {""}});
  } catch (const Error& error) {
    log::debug("no model folder in {}: {}", snapshot.folder, error.what());
  }
  return found;
}

/// The shortest name that leads to `path`, which may be the path itself.
std::string name_for(const std::string& path, const std::string& repository, const Candidate& candidate) {
  if (repository.find('/') == std::string::npos) return path;
  for (const std::string& quant : candidate.quants) {
    const ModelName name{repository, quant};
    if (find_local(name, false, Match::exact) == path) return name.text();
  }
  return path;
}

}  // namespace

std::optional<std::string> find_local(const ModelName& name, bool tokenizer_only, Match match) {
  const Cache cache(name.repository);
  for (const std::string& commit : cache.commits()) {
    const Snapshot snapshot(cache, commit);
    try {
      const Files& files = match == Match::exact ? snapshot.listed : snapshot.present;
      const Selection selection = select_files(files, name, tokenizer_only, snapshot.folder);
      if (snapshot.holds(selection)) return snapshot.path(selection);
    } catch (const Error& error) {
      log::debug("not in {}: {}", snapshot.folder, error.what());
    }
  }
  return std::nullopt;
}

std::vector<LocalModel> list_local() {
  std::vector<LocalModel> models = ollama::list();
  for (const std::string& repository : Cache::repositories()) {
    const Cache cache(repository);
    std::set<std::string> seen;  // older revisions of a model are not listed
    for (const std::string& commit : cache.commits()) {
      const Snapshot snapshot(cache, commit);
      for (const Candidate& candidate : candidates(snapshot, repository)) {
        const Selection& selection = candidate.selection;
        if (!snapshot.holds(selection) || !seen.insert(selection.entry).second) continue;
        const std::string path = snapshot.path(selection);
        models.push_back({.name = name_for(path, repository, candidate),
                          .format = !selection.entry.empty()                            ? "gguf"
                                    : selection.weights[0].starts_with("pytorch_model") ? "pytorch"
                                                                                        : "safetensors",
                          .bytes = snapshot.bytes(selection),
                          .path = path});
      }
    }
  }
  std::ranges::sort(models, {}, &LocalModel::name);
  return models;
}

}  // namespace infer::hub
