// JSON with its keys in their written order. Include <nlohmann/json.hpp> only where values are used.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace infer {

using Json = nlohmann::ordered_json;

constexpr int kDeepestJson = 128;
constexpr size_t kMostJsonItems = 1 << 23;  // keys and values; the largest tokenizers have two million

/// Throws an Error that names `source` if the text is not JSON, or is too deep or large. Takes time in
/// proportion to the text, but finding a key in the result is a linear search: iterate over large objects.
/// A key that is written twice is kept twice in objects of more than 64 keys; in smaller ones the last wins.
Json parse_json(std::string_view text, std::string_view source, size_t most_items = kMostJsonItems);

Json read_json(const std::string& path);
/// What that parses.
std::string read_json_text(const std::string& path);

/// Null if it is absent, or if `object` is none.
const Json& member(const Json& object, std::string_view key);

/// Malformed UTF-8 in strings becomes U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace infer
