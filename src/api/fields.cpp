#include "api/fields.h"

#include <nlohmann/json.hpp>

#include "api/settings.h"
#include "base/error.h"

namespace infer::api {

std::optional<bool> flag_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (value.is_null()) return std::nullopt;
  if (!unquoted(value).is_boolean()) throw UsageError("{} must be true or false", key);
  return unquoted(value).get<bool>();
}

std::optional<size_t> count_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (value.is_null()) return std::nullopt;
  const Json number = unquoted(value);
  if (!number.is_number() || number < 0 || number > INT32_MAX || number != number.get<int>())
    throw UsageError("{} must be a whole number from 0", key);
  return number.get<size_t>();
}

std::string text_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_string()) throw UsageError("{} must be a text", key);
  return value.is_null() ? "" : value.get<std::string>();
}

std::string name_in(const Json& object, std::string_view key, std::string_view owner) {
  std::string name = text_in(object, key);
  if (name.empty()) throw UsageError("{} needs its {}", owner, key);
  return name;
}

const Json& list_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_array()) throw UsageError("{} must be a list", key);
  return value;
}

const Json& object_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_object()) throw UsageError("{} must be an object", key);
  return value;
}

bool is_token_list(const Json& value) {
  const auto is_token = [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; };
  return value.is_array() && std::all_of(value.begin(), value.end(), is_token);
}

void refuse_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const Json& value = member(object, key);
    if (!value.empty() && value != false && value != Json("")) throw Error("{} is not supported", key);
  }
}

}  // namespace infer::api
