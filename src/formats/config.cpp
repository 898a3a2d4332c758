#include "formats/config.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace infer {
namespace {

/// Of an object whose keys are listed. Each is then looked up by a linear search.
constexpr size_t kMostKeys = 4096;

/// Python writes a bare Infinity, which is not JSON. It becomes what newer versions of transformers write.
std::string with_infinity_spelled(std::string_view text) {
  constexpr std::string_view kBare = "Infinity";
  std::string result;
  bool is_in_string = false;
  for (size_t i = 0, length = 0; i < text.size(); i += length) {
    const bool is_bare = !is_in_string && text.substr(i).starts_with(kBare);
    length = is_bare ? kBare.size() : text[i] == '\\' ? 2 : 1;
    is_in_string = is_in_string != (text[i] == '"');
    result += is_bare ? R"({"__float__": "Infinity"})" : text.substr(i, length);
  }
  return result;
}

/// A folder's file may be a link to a pipe or a device, which need never end.
Json read_regular(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_other(path, absent)) throw Error("{} is not a regular file", path);
  return parse_json(with_infinity_spelled(read_json_text(path)), path);
}

}  // namespace

Config::Config(const std::string& path) : Config(path, std::make_shared<Json>(read_regular(path))) {
  if (!object_->is_object()) throw Error("{} should hold a JSON object", path);
}

const Json* Config::find(std::string_view key, bool (*is_right)(const Json&), std::string_view kind) const {
  const auto found = object_->find(std::string(key));
  if (found == object_->end() || found->is_null()) return nullptr;
  if (!is_right(*found)) throw Error("{}: {} should be {}, not {}", path_, key, kind, quote(dump_json(*found)));
  return &*found;
}

Config Config::assuming(std::string_view defaults) const {
  Json merged = parse_json(defaults, "the defaults");
  merged.update(*object_);
  return {path_, std::make_shared<Json>(std::move(merged))};
}

Config Config::with_aliases(std::initializer_list<std::pair<std::string_view, std::string_view>> aliases) const {
  Json all = *object_;
  for (const auto& [alias, key] : aliases) {
    if (mentions(alias) && !mentions(key)) all[std::string(key)] = object_->at(alias);
  }
  return {path_, std::make_shared<Json>(std::move(all))};
}

std::vector<std::string> Config::keys() const {
  if (object_->size() > kMostKeys)
    throw Error("{} has an object of {} keys, and the limit is {}", path_, object_->size(), kMostKeys);
  std::vector<std::string> all;
  for (const auto& entry : object_->items()) all.push_back(entry.key());
  return all;
}

bool Config::mentions(std::string_view key) const { return object_->contains(std::string(key)); }

Config Config::if_present(const std::string& path) {
  return std::filesystem::exists(path) ? Config(path) : of_nothing(path);
}

Config Config::of_nothing(std::string path) { return {std::move(path), std::make_shared<const Json>(Json::object())}; }

bool Config::is_set(std::string_view key) const {
  return mentions(key) && !object_->at(key).empty() && object_->at(key) != false;
}

bool Config::differs(std::string_view key, std::string_view usual) const {
  return mentions(key) && !object_->at(key).is_null() && object_->at(key) != parse_json(usual, "the usual value");
}

bool Config::is_text(std::string_view key) const { return mentions(key) && object_->at(key).is_string(); }

bool Config::is_section(std::string_view key) const {
  return mentions(key) && object_->at(std::string(key)).is_object();
}

std::optional<Config> Config::section(std::string_view key) const {
  const Json* value = find(
      key, [](const Json& json) { return json.is_object(); }, "an object");
  return value != nullptr ? std::optional(Config(path_, {object_, value})) : std::nullopt;
}

std::optional<std::string> Config::text(std::string_view key) const {
  const Json* value = find(
      key, [](const Json& json) { return json.is_string(); }, "a string");
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const auto is_list = [](const Json& json) {
    return json.is_array() && std::all_of(json.begin(), json.end(), [](const Json& item) { return item.is_string(); });
  };
  const Json* value = find(key, is_list, "a list of strings");
  return value != nullptr ? value->get<std::vector<std::string>>() : std::vector<std::string>();
}

std::optional<bool> Config::flag(std::string_view key) const {
  const Json* value = find(
      key, [](const Json& json) { return json.is_boolean(); }, "true or false");
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<double> Config::number(std::string_view key) const {
  const Json* value = find(
      key, [](const Json& json) { return json.is_number(); }, "a number");
  return value != nullptr ? std::optional(value->get<double>()) : std::nullopt;
}

std::vector<float> Config::numbers(std::string_view key) const {
  const auto is_list = [](const Json& json) {
    return json.is_array() && std::all_of(json.begin(), json.end(), [](const Json& item) { return item.is_number(); });
  };
  const Json* value = find(key, is_list, "a list of numbers");
  return value != nullptr ? value->get<std::vector<float>>() : std::vector<float>();
}

std::vector<float> Config::one_or_more(std::string_view key) const {
  return mentions(key) && object_->at(key).is_number() ? std::vector{object_->at(key).get<float>()} : numbers(key);
}

std::optional<uint32_t> Config::optional_count(std::string_view key) const {
  const std::optional<double> value = number(key);
  if (!value) return std::nullopt;
  if (*value < 1 || *value > INT32_MAX || *value != static_cast<uint32_t>(*value)) {
    throw Error("{}: {} should be a positive whole number, not {}", path_, key, *value);
  }
  return static_cast<uint32_t>(*value);
}

std::vector<uint32_t> Config::counts(std::string_view key) const {
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item > 0 && item <= INT32_MAX; };
  const auto is_list = [](const Json& json) {
    return json.is_array() && std::all_of(json.begin(), json.end(), decltype(is_count)());
  };
  const Json* value = find(key, is_list, "a list of positive whole numbers");
  return value != nullptr ? value->get<std::vector<uint32_t>>() : std::vector<uint32_t>();
}

void Config::require(std::string_view key, std::string_view usual) const {
  if (differs(key, usual)) throw unsupported(key, usual);
}

Error Config::unsupported(std::string_view key, std::string_view supported) const {
  const std::string value = dump_json(object_->value(std::string(key), Json()));
  return Error("{}: {} = {} is not supported{}{}", path_, key, value.size() <= 60 ? printable(value) : "{...}",
               supported.empty() ? "" : "; supported: ", supported);
}

}  // namespace infer
