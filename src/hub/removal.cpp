#include "hub/removal.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/cache_removal.h"
#include "hub/disk.h"
#include "hub/link.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/ollama_cache.h"
#include "hub/selection.h"

namespace infer::hub {
namespace {

/// The entry that the name stands for, if any of that model is here.
std::optional<std::string> model_meant(const Cache& cache, const ModelName& name) {
  for (const std::string& commit : cache.commits(name.revision)) {
    const Files present = cache.present_files(commit);
    const std::optional<Files> listed = cache.listed_files(commit);
    try {
      const Selection selection = select_files(listed.value_or(present), name, false, cache.snapshot(commit));
      const auto is_here = [&](const std::string& path) {
        return present.contains(path) || exists(fs::symlink_status(fs::path(cache.unfinished(commit)) / path));
      };
      if (selection.is_variant && !listed) continue;
      if (is_folder_weights(name.quant) && std::ranges::count(selection.weights, name.quant) == 0) continue;
      if (std::ranges::none_of(selection.weights, is_here) && std::ranges::none_of(selection.settings, is_here))
        continue;
      return selection.entry;
    } catch (const Error& error) {
      log::debug("not in {}: {}", cache.snapshot(commit), error.what());
    }
  }
  return std::nullopt;
}

/// The GGUF models of a revision that are here, wholly or in part.
std::vector<GgufModel> ggufs_here(const Cache& cache, const std::string& revision) {
  Files files;
  for (const std::string& commit : cache.commits(revision)) {
    files.merge(cache.present_files(commit));
    const fs::path unfinished = cache.unfinished(commit);
    for (const fs::path& link : entries_below(unfinished))
      files.emplace(link.lexically_relative(unfinished).generic_string(), 0);
  }
  return gguf_models(files);
}

/// Whether the QUANT spells out the quantization or the file of one model, and fits no other.
bool is_precise(const std::string& quant, const std::vector<GgufModel>& models) {
  const auto fits = [&](const GgufModel& model) {
    return std::ranges::any_of(model.shards, [&](const std::string& shard) { return has_word(shard, quant); });
  };
  if (quant.empty() || std::ranges::count_if(models, fits) != 1) return false;
  return is_gguf(quant) || has_word(quant, std::ranges::find_if(models, fits)->label());
}

/// The name that `infer list` gives the entry, or else one that says which file it is.
std::string listed_name(const Cache& cache, ModelName name, const std::string& entry,
                        const std::vector<LocalModel>& listed) {
  for (const std::string& commit : cache.commits(name.revision)) {
    const std::string path = cache.snapshot(commit) + (entry.empty() ? "" : "/" + entry);
    if (const auto model = std::ranges::find(listed, path, &LocalModel::path); model != listed.end())
      return model->name;
  }
  name.quant = entry;
  return name.text();
}

Error choice_needed(std::string_view typed, const std::vector<std::string>& names) {
  return Error("{} is too vague to remove a model by; name one of {}", typed, join(names, ", "));
}

/// A name that is good enough to run a model may be too vague to delete one.
void refuse_if_vague(const Cache& cache, const ModelName& name, const std::vector<LocalModel>& listed) {
  const std::vector<GgufModel> ggufs = ggufs_here(cache, name.revision);
  std::vector<std::string> names;
  names.reserve(ggufs.size());
  for (const GgufModel& model : ggufs) names.push_back(listed_name(cache, name, model.shards[0], listed));
  for (const LocalModel& model : listed) {
    if (model.format != "gguf" && ModelName::from(model.name).revision == name.revision) names.push_back(model.name);
  }
  const auto is_typed = [&](const std::string& other) { return lower_case(other) == lower_case(name.text()); };
  if (names.size() > 1 && !is_precise(name.quant, ggufs) && std::ranges::none_of(names, is_typed))
    throw choice_needed(name.text(), names);
}

Removed remove_named(const ModelName& name) {
  const Cache cache(name.repository);
  const std::vector<LocalModel> present = list_repository(name.repository);
  const std::optional<std::string> model = model_meant(cache, name);
  if (!model && name.quant.empty() && present.size() == 1) {
    const ModelName only = ModelName::from(present[0].name);
    if (only.repository == name.repository && only.revision == name.revision && !only.quant.empty())
      return remove_named(only);
  }
  if (!model) {
    std::vector<std::string> names;
    names.reserve(present.size());
    for (const LocalModel& other : present) names.push_back(other.name);
    throw Error("{} is not downloaded; {}", name.text(),
                names.empty() ? "`infer list` shows what is" : str("name one of {}", join(names, ", ")));
  }
  if (!model->empty()) refuse_if_vague(cache, name, present);
  const std::string listed = listed_name(cache, name, *model, present);
  if (const auto freed = remove_from_cache(name.repository, cache.commits(name.revision), *model))
    return {listed, *freed};
  throw Error("the files of {} may be your own; delete them yourself, from {}", name.text(), cache.folder());
}

std::string left_to_ollama(const std::string& name) {
  return str("{0} is in Ollama's own store, which infer never changes; run `ollama rm {0}`", name);
}

Removed remove_of_ollama(const std::string& name) {
  std::string listed = name;  // in its own letter case
  for (const ollama::Entry& entry : ollama::cached_entries()) {
    if (lower_case(entry.name) == lower_case(name)) listed = entry.name;
  }
  const std::optional<ollama::Reference> reference = ollama::reference_of(name);
  const std::optional<uint64_t> freed = reference ? ollama::RegistryCache().remove(*reference) : std::nullopt;
  if (ollama::is_in_store(name)) {
    if (!freed) throw Error("{}", left_to_ollama(name));
    log::info("another copy of {}", left_to_ollama(name));
  }
  if (!freed) throw Error("{}{} is not downloaded; `infer list` shows what is", ollama::kScheme, printable(name));
  return {str("{}{}", ollama::kScheme, listed), *freed};
}

/// Several of Ollama's tags may share one file.
std::vector<std::string> names_at(const fs::path& place, const std::vector<LocalModel>& models) {
  std::vector<std::string> names;
  for (const LocalModel& model : models) {
    if (place_of(model.path) == place) names.push_back(model.name.substr(ollama::kScheme.size()));
  }
  std::ranges::sort(names);
  return names;
}

/// `infer list` gives the path of a model that has no name, and `infer pull` prints one.
Removed remove_at(std::string_view path) {
  const fs::path place = place_of(path);
  if (const auto names = names_at(place, ollama::list_store()); !names.empty())
    throw Error("{}", left_to_ollama(names[0]));
  if (const auto names = names_at(place, ollama::list_cache()); !names.empty()) {
    if (names.size() > 1) throw choice_needed(quote(path), names);
    return remove_of_ollama(names[0]);
  }
  for (const std::string& repository : Cache::repositories()) {
    const fs::path snapshots = fs::weakly_canonical(Cache(repository).folder() + "/snapshots");
    const fs::path inside = place.lexically_relative(snapshots);
    if (inside.empty() || *inside.begin() == "..") continue;
    for (const LocalModel& model : list_repository(repository)) {
      if (place_of(model.path) != place) continue;
      const std::string commit = inside.begin()->string();
      const std::string entry = model.format == "gguf" ? inside.lexically_relative(commit).generic_string() : "";
      if (const auto freed = remove_from_cache(repository, {commit}, entry)) return {model.name, *freed};
    }
  }
  throw Error("{} is a file or a folder, not the name of a downloaded model; see `infer list`, or delete it yourself",
              quote(path));
}

}  // namespace

Removed remove_model(std::string_view model) {
  try {
    if (std::error_code absent; fs::exists(model, absent)) return remove_at(model);
    if (const std::optional<Link> link = read_link(model); link ? link->is_other_page : ollama::is_other_page(model))
      throw Error("{} leads to no model's file; give a name that `infer list` shows", quote(model));
    if (const std::optional<std::string> name = ollama::name_in(model)) return remove_of_ollama(*name);
    return remove_named(parse_model_name(model, false));
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot remove {}: {}", printable(error.path1().string()), error.code().message());
  }
}

}  // namespace infer::hub
