// Reading one key of a request. Null counts as absent, and a value of another kind is a UsageError that names the key.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace infer::api {

std::optional<bool> flag_in(const Json& object, std::string_view key);
std::optional<size_t> count_in(const Json& object, std::string_view key);
/// Empty if it is absent.
std::string text_in(const Json& object, std::string_view key);
/// Throws if it is absent or empty, and says that `owner`, such as "a tool", needs it.
std::string name_in(const Json& object, std::string_view key, std::string_view owner);
/// These two give null if it is absent.
const Json& list_in(const Json& object, std::string_view key);
const Json& object_in(const Json& object, std::string_view key);

/// Whether it is a list of numbers that can be token ids.
bool is_token_list(const Json& value);

/// Throws an Error if one of the keys has a value, other than false or an empty one.
void refuse_keys(const Json& object, std::initializer_list<std::string_view> keys);

}  // namespace infer::api
