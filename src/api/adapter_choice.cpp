#include "api/adapter_choice.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace infer::api {
namespace {

size_t number_of(const std::vector<NamedAdapter>& adapters, const Json& name) {
  if (name.is_number_unsigned() && name < adapters.size()) return name;
  std::vector<size_t> found;
  std::vector<std::string> known;
  for (size_t i = 0; i < adapters.size(); ++i) {
    if (name == adapters[i].name) return i;
    if (name == known.emplace_back(adapters[i].short_name)) found.push_back(i);
  }
  if (found.size() == 1) return found[0];
  const std::string shown = quote(name.is_string() ? name.get<std::string>() : dump_json(name));
  if (!found.empty()) throw UsageError("several adapters are called {}; give the path as --lora has it", shown);
  throw UsageError("there is no adapter {}; {}", shown,
                   known.empty() ? "load it with --lora" : "these are loaded: " + join(known, ", "));
}

}  // namespace

std::vector<float> chosen_scales(const std::vector<NamedAdapter>& adapters, const Json& choice) {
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

}  // namespace infer::api
