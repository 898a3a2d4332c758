#include "tools/adapter_choice.h"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/error.h"
#include "formats/adapter.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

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

std::string short_name(const Adapter& adapter) {
  fs::path path = fs::absolute(peft_folder(adapter.name).value_or(adapter.name)).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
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
  } else if (choice.is_string() && choice.get<std::string>().find_first_of("[{") == 0) {  // a table's cell
    return chosen_scales(adapters, parse_json(choice.get<std::string>(), "lora"));
  } else if (choice != Json("")) {
    choose(choice, nullptr);
  }
  return scales;
}

}  // namespace infer::cli
