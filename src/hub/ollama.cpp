#include "hub/ollama.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/disk.h"
#include "hub/environment.h"
#include "hub/link.h"
#include "hub/local.h"
#include "hub/misspelling.h"
#include "hub/names.h"
#include "hub/ollama_cache.h"
#include "hub/ollama_manifest.h"
#include "hub/ollama_registry.h"

namespace infer::hub::ollama {
namespace {

/// Each is a file host/namespace/name/tag. Names are matched against these, so none becomes a path.
std::vector<Entry> store_entries() {
  std::vector<Entry> found;
  for (const fs::path store : environment::ollama_stores()) {
    // Ollama reads the newer folder first, and keeps entries in the older one for its earlier versions.
    for (const char* folder : {"manifests-v2", "manifests"}) {
      for (const fs::path& file : entries_below(store / folder)) {
        const fs::path place = file.lexically_relative(store / folder);
        const std::string tag = place.filename().generic_string();
        if (std::distance(place.begin(), place.end()) != 4 || tag.starts_with('.') || !size_of(file)) continue;
        const std::string name = short_name(percent_decoded(place.parent_path().generic_string()) + ":" + tag);
        if (std::ranges::count(found, name, &Entry::name) == 0)
          found.push_back({name, file.generic_string(), (store / "blobs/sha256-").generic_string()});
      }
    }
  }
  return found;
}

/// Ollama's own come first.
std::vector<Entry> all_entries() {
  std::vector<Entry> found = store_entries();
  for (Entry& entry : cached_entries()) found.push_back(std::move(entry));
  return found;
}

bool is_named(const Entry& entry, std::string_view name) { return lower_case(entry.name) == lower_case(name); }

struct StoredModel {
  Entry entry;
  Manifest manifest;

  bool holds(const Layer& layer) const { return size_of(entry.blobs + layer.digest) == layer.size; }

  /// Without its projector, it still takes text.
  bool is_whole() const {
    return manifest.has_gguf() && std::ranges::all_of(manifest.layers, [&](const Layer& part) {
             return holds(part) || part.kind == "projector";
           });
  }

  /// The files of the layers of one kind. Throws unless they are whole.
  std::vector<std::string> files(std::string_view kind) const {
    std::vector<std::string> paths;
    for (const Layer& layer : manifest.layers) {
      if (layer.kind != kind) continue;
      paths.push_back(entry.blobs + layer.digest);
      if (!holds(layer)) throw Error("{} is missing or incomplete; run `ollama pull {}`", paths.back(), entry.name);
    }
    return paths;
  }

  std::string text(std::string_view kind) const {
    const std::vector<std::string> paths = files(kind);
    return paths.empty() ? "" : read_file(paths.back());
  }

  std::string model_file() const {
    const std::vector<std::string> paths = files("model");
    if (paths.empty()) throw no_gguf_file(str("{}{}", kScheme, entry.name));
    return paths.size() == 1 ? paths[0] : RegistryCache().link_shards(paths);
  }
};

/// Of a list, Ollama downloads only the variant that it runs. Nothing if none for a GGUF file is here.
std::optional<StoredModel> open_entry(const Entry& entry) {
  const Manifest manifest(read_file(entry.manifest), entry.manifest);
  if (!manifest.is_list) return StoredModel{entry, manifest};
  std::optional<StoredModel> first;
  for (const Variant& variant : manifest.variants) {
    const std::string path = variant.digest.empty() ? entry.manifest : entry.blobs + variant.digest;
    if (!size_of(path)) continue;
    StoredModel model{entry, Manifest(variant.digest.empty() ? variant.text : read_file(path), path)};
    if (model.is_whole()) return model;
    if (!first) first = std::move(model);
  }
  return first;
}

/// An entry of ours that is damaged counts as absent, so it is downloaded again. One of Ollama's may be the user's
/// own work, which the registry's model of that name must not replace.
std::optional<StoredModel> find_model(const std::string& name) {
  for (const Entry& entry : all_entries()) {
    if (!is_named(entry, name)) continue;
    try {
      std::optional<StoredModel> model = open_entry(entry);
      if (model && (!entry.is_ours || model->is_whole())) return model;
    } catch (const Error& error) {
      if (!entry.is_ours) throw;
      log::debug("{}", error.what());
    }
  }
  return std::nullopt;
}

StoredModel model_named(const std::string& name) {
  std::optional<StoredModel> model = find_model(name);
  if (!model) throw Error("{0}{1} is not downloaded; run `infer pull {0}{1}`", kScheme, name);
  return std::move(*model);
}

/// Says that the model is not here, and which of its tags are.
std::string absence_of(const std::string& name, std::string_view typed) {
  const std::string family = lower_case(name.substr(0, name.rfind(':') + 1));
  std::vector<std::string> others;
  for (const Entry& entry : all_entries()) {
    if (lower_case(entry.name).starts_with(family) && !is_named(entry, name)) others.push_back(entry.name);
  }
  if (is_bare_name(typed)) {  // it may not have been meant for Ollama at all
    for (std::string& short_one : short_names_with(typed)) others.push_back(std::move(short_one));
    return str("{} is not a file, a folder or a name that `infer list` shows{}", quote(typed),
               others.empty() ? "" : str(" (it shows {})", join(others, ", ")));
  }
  return str("this machine has no GGUF file of Ollama's {}{}", quote(name),
             others.empty() ? "" : str(" (it has {})", join(others, ", ")));
}

void download(const std::string& name, std::string_view typed, bool is_cached, const Options& options) {
  const std::optional<Reference> reference = reference_of(name);
  if (!reference) {
    throw Error("{}; {}", absence_of(name, typed),
                read_link(name) ? "leave out `ollama:` to download it from Hugging Face"
                                : "only Ollama's own registry is asked, so use `ollama pull`, or set OLLAMA_MODELS");
  }
  std::optional<Pull> pull;
  try {
    pull.emplace(name, *reference, options);
  } catch (const Error& error) {
    if (is_cached) throw Error("{}{} cannot be pulled, as {}", kScheme, name, error.what());
    throw Error("{}, and {}", absence_of(name, typed), error.what());
  }
  pull->run();
}

/// What `infer pull` can do for a model in a store that it may not change.
void check_in_store(const StoredModel& model, const Options& options) {
  const std::string& name = model.entry.name;
  const Transfer transfer(name, options);
  for (const Layer& layer : model.manifest.layers) {
    const std::string path = model.entry.blobs + layer.digest;
    if (!model.holds(layer) || !has_checksum(path, layer.digest, transfer.checking(layer.size)))
      throw Error("{} of {} is damaged; remove that file, and get the model again with Ollama", path, name);
  }
  log::info("{0} is in Ollama's store, and is used from there; `ollama pull {0}` updates it", name);
}

std::vector<LocalModel> whole_models(const std::vector<Entry>& entries) {
  std::vector<LocalModel> models;
  for (const Entry& entry : entries) {
    // Ollama gives a converted model a second name, with a hash for its tag, so that its earlier versions keep it.
    if (is_hash(entry.name.substr(entry.name.rfind(':') + 1), kSha256Digits)) continue;
    try {
      const std::optional<StoredModel> model = open_entry(entry);
      if (!model || !model->is_whole()) continue;
      uint64_t bytes = 0;
      for (const Layer& layer : model->manifest.layers) bytes += layer.kind == "model" ? layer.size : 0;
      models.push_back({str("{}{}", kScheme, entry.name), "gguf", bytes, model->model_file()});
    } catch (const std::runtime_error& error) {
      log::debug("{}", error.what());
    }
  }
  return models;
}

/// Whether it has an entry, or a download that has started.
bool is_here(const std::string& name) {
  const auto has_name = [&](const Entry& entry) { return is_named(entry, name); };
  return std::ranges::any_of(all_entries(), has_name) || std::ranges::any_of(unfinished_entries(), has_name);
}

/// The entry for `namespace/name[:tag]`, or for a name with a host, if there is one.
std::optional<std::string> entry_for(std::string_view model) {
  const std::string name = short_name(without_scheme(model));
  if (!read_link(model)) return is_here(name) ? std::optional(name) : std::nullopt;
  // Ollama has two names for the hub. A copy that is not whole is no loss, since the hub has the file.
  const std::string path = lower_case(name.substr(name.find('/')));
  for (const LocalModel& stored : list_store()) {
    std::string entry = stored.name.substr(kScheme.size());
    if (lower_case(entry) == "hf.co" + path || lower_case(entry) == "huggingface.co" + path) return entry;
  }
  return std::nullopt;
}

bool is_in_hub_cache(std::string_view model) {
  if (!read_link(model) && !has_repository_form(model)) return false;
  const ModelName name = parse_model_name(model, false);
  return Cache::has(name.repository) && find_local(name, false, Match::exact);
}

}  // namespace

std::optional<std::string> name_in(std::string_view model) {
  if (std::error_code absent; fs::exists(model, absent)) return std::nullopt;
  if (std::optional<std::string> name = typed_name(model)) return name;
  if (is_bare_name(model)) {
    const std::string name = short_name(model);
    return is_here(name) || !likely_meant(model) ? std::optional(name) : std::nullopt;
  }
  if (model.find('/') == kNowhere) return std::nullopt;
  const std::optional<std::string> entry = entry_for(model);
  return entry && !is_in_hub_cache(model) ? entry : std::nullopt;
}

std::string obtain(const std::string& name, std::string_view typed, const Options& options) {
  const std::optional<StoredModel> model = find_model(name);
  if (!model || (model->entry.is_ours && options.refresh && !environment::offline())) {
    download(name, typed, model.has_value(), options);
    return model_named(name).model_file();
  }
  std::string path = model->model_file();
  if (options.refresh && !model->entry.is_ours) check_in_store(*model, options);
  return path;
}

bool is_in_store(const std::string& name) {
  return std::ranges::any_of(store_entries(), [&](const Entry& entry) { return is_named(entry, name); });
}

std::vector<LocalModel> list_store() { return whole_models(store_entries()); }
std::vector<LocalModel> list_cache() { return whole_models(cached_entries()); }

}  // namespace infer::hub::ollama

namespace infer::hub {

bool is_ollama_name(std::string_view model) { return ollama::name_in(model).has_value(); }

Preset preset_of(std::string_view model) {
  const std::optional<std::string> name = ollama::name_in(model);
  if (!name) return {};
  const ollama::StoredModel stored = ollama::model_named(*name);
  Preset preset{stored.text("system"), stored.text("messages")};
  if (std::string parameters = stored.text("params"); !parameters.empty()) preset.parameters = std::move(parameters);
  preset.adapters = stored.files("adapter");
  preset.name = stored.entry.name;
  for (const ollama::Layer& layer : stored.manifest.layers) {
    if (layer.kind == "projector" && stored.holds(layer)) preset.projector = stored.entry.blobs + layer.digest;
  }
  preset.go_template = stored.text("template");
  if (const std::string text = stored.text("config"); !text.empty()) {
    const Json config = parse_json(text, "the model's configuration");
    if (const Json& renderer = member(config, "renderer"); renderer.is_string()) preset.renderer = renderer;
  }
  return preset;
}

}  // namespace infer::hub
