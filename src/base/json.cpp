#include "base/json.h"

#include <nlohmann/json.hpp>

#include <vector>

#include "base/error.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "base/text_reader.h"

namespace infer {
namespace {

/// Builds the value from parser events. The library's own builder searches an ordered object at each key, which
/// takes minutes on a vocabulary.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder(Json& root, std::string_view source) : root_(root), source_(source) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }

  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override { return add(close().values); }

  bool end_object() override {
    constexpr size_t kLargestSearched = 64;
    Container members = close();
    Json::object_t object;
    object.reserve(members.keys.size());
    for (size_t i = 0; i < members.keys.size(); ++i) {
      if (members.keys.size() <= kLargestSearched) {
        object[members.keys[i]] = std::move(members.values[i]);
      } else {
        object.emplace_back(std::move(members.keys[i]), std::move(members.values[i]));
      }
    }
    return add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);  // the library's own label
    throw Error("{} is not valid JSON: {}", source_, reason.substr(0, reason.find("; last read")));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  bool open(bool is_object) {
    if (open_.size() == kDeepestJson) {
      throw Error("{} nests {} more than {} deep", source_, is_object ? "objects" : "arrays", kDeepestJson);
    }
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  Json& root_;
  std::string_view source_;
  std::vector<Container> open_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source, size_t most_items) {
  // The parser would take a second and half a gigabyte to reach the limit.
  if (text.size() >= 2 * most_items && count_json_items(text) > most_items)
    throw Error("{} has more than {} keys and values", source, most_items);
  const std::optional<std::string> repaired = without_lone_surrogates(text);
  if (repaired) text = *repaired;
  Json root;
  Builder builder(root, source);
  Json::sax_parse(text, &builder);
  return root;
}

std::string read_json_text(const std::string& path) {
  std::string text = TextReader(path, TextReader::Form::exact).read_rest();  // the parser checks its UTF-8
  if (text.starts_with("version https://git-lfs")) throw Error("{} is a Git LFS pointer; run `git lfs pull`", path);
  if (trimmed(text).starts_with('<')) throw Error("{} is a web page, not JSON; download the file itself", path);
  return text;
}

Json read_json(const std::string& path) { return parse_json(read_json_text(path), path); }

const Json& member(const Json& object, std::string_view key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace infer
