#include "tools/model_source.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "engine/loading.h"
#include "formats/gguf.h"
#include "tools/inputs.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

Adapter parse_adapter(std::string_view flag, const std::string& text) {
  const size_t colon = text.rfind(':');
  if (text.empty() || colon == 0) throw UsageError("{} takes PATH or PATH:SCALE, not {}", flag, quote(text));
  if (std::error_code absent; colon == std::string::npos || fs::exists(text, absent)) return {text};
  Adapter adapter = {text.substr(0, colon)};
  char* end = nullptr;
  adapter.scale = std::strtof(&text[colon + 1], &end);
  if (*end == '\0' && end != &text[colon + 1] && std::isfinite(adapter.scale)) return adapter;
  if (std::error_code absent; !fs::exists(adapter.name, absent)) return {text};  // org/repo:QUANT
  throw UsageError("the scale in {} {} is not a number", flag, quote(text));
}

void refuse_file_of(const std::string& path, const std::string& output) {
  refuse_same_file(path, output);
  const std::optional<std::string> folder = fs::path(path).filename().string().starts_with("adapter_")
                                                ? fs::absolute(path).parent_path().string()
                                                : model_folder(path);
  if (!folder) {
    for (const std::string& shard : read_gguf(path).files) refuse_same_file(shard, output);
    return;
  }
  for (const auto& entry : fs::directory_iterator(*folder)) {
    const fs::path kind = entry.path().extension();
    if (kind != ".gguf" && kind != ".npy") refuse_same_file(entry.path().string(), output);  // those are our outputs
  }
}

size_t number_of(const std::vector<Adapter>& adapters, const Json& name) {
  if (name.is_number_unsigned() && name < adapters.size()) return name;
  std::vector<size_t> found;
  std::vector<std::string> known;
  for (size_t i = 0; i < adapters.size(); ++i) {
    if (name == adapters[i].name) return i;
    if (name == known.emplace_back(short_name(adapters[i]))) found.push_back(i);
  }
  if (found.size() == 1) return found[0];
  const std::string shown = quote(name.is_string() ? name.get<std::string>() : dump_json(name));
  if (!found.empty()) throw UsageError("several adapters are called {}; give the path as --lora has it", shown);
  throw UsageError("there is no adapter {}; {}", shown,
                   known.empty() ? "load it with --lora" : "these are loaded: " + join(known, ", "));
}

}  // namespace

void ModelSource::add_adapter_flag(Flags& flags, const std::string& help) {
  flags.add_reader("--lora,--lora-scaled PATH[:SCALE]", help,
                   [this](auto flag, const std::string& text) { adapters.push_back(parse_adapter(flag, text)); });
}

ModelSource& ModelSource::fetch() {
  path = fetch_model(name);
  fetched_ = adapters;
  for (Adapter& adapter : fetched_) adapter.name = fetch_model(adapter.name);
  return *this;
}

void ModelSource::refuse_as_output(const std::string& output) const {
  refuse_file_of(path, output);
  for (const Adapter& adapter : fetched_) refuse_file_of(adapter.name, output);
}

// Ollama's entry adds to its file.
Model ModelSource::open() const { return {hub::is_ollama_name(name) ? name : path, fetched_}; }

std::string short_name(const Adapter& adapter) {
  fs::path path = fs::absolute(adapter.name).lexically_normal();
  const std::string last = path.filename();
  if (last.empty() || last.starts_with("adapter_model.")) path = path.parent_path();
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

std::vector<float> chosen_scales(const std::vector<Adapter>& adapters, const Json& choice) {
  std::vector<float> scales(adapters.size());
  const auto choose = [&](const Json& name, const Json& scale) {
    const size_t number = number_of(adapters, name);
    if (!scale.is_null() && !scale.is_number()) throw UsageError("an adapter's scale must be a number");
    const float usual = adapters[number].scale == 0 ? 1 : adapters[number].scale;
    scales[number] = scale.is_null() ? usual : scale.get<float>();
  };
  if (choice.is_object()) {
    for (const auto& [name, scale] : choice.items()) choose(name, scale);
  } else if (choice.is_array()) {
    for (const Json& each : choice) {
      each.is_object() ? choose(each.value("id", Json()), each.value("scale", Json())) : choose(each, nullptr);
    }
  } else if (choice != "") {
    choose(choice, nullptr);
  }
  return scales;
}

}  // namespace infer::cli
