// Typed reading of a Hugging Face configuration file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace infer {

/// A getter gives nothing for a key that is absent or null, and throws for a value of another type.
class Config {
 public:
  explicit Config(const std::string& path);
  /// Errors name `path`.
  Config(std::string path, std::shared_ptr<const Json> object) : path_(std::move(path)), object_(std::move(object)) {}

  static Config of_nothing(std::string path);
  /// Of nothing, if there is no such file.
  static Config if_present(const std::string& path);

  /// With those keys of a JSON object that it does not mention.
  Config assuming(std::string_view defaults) const;

  /// With the value of each first key under the second, unless it mentions that too.
  Config with_aliases(std::initializer_list<std::pair<std::string_view, std::string_view>> aliases) const;

  std::vector<std::string> keys() const;
  /// Even if it is null.
  bool mentions(std::string_view key) const;
  /// To anything but null, false or an empty list or object.
  bool is_set(std::string_view key) const;
  /// To something other than this JSON text.
  bool differs(std::string_view key, std::string_view usual) const;
  bool is_text(std::string_view key) const;
  bool is_section(std::string_view key) const;
  std::optional<Config> section(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::vector<float> numbers(std::string_view key) const;
  /// A list, or one number in place of it.
  std::vector<float> one_or_more(std::string_view key) const;
  std::optional<uint32_t> optional_count(std::string_view key) const;
  std::vector<uint32_t> counts(std::string_view key) const;

  uint32_t count(std::string_view key) const { return required(optional_count(key), key); }
  uint32_t count_or_zero(std::string_view key) const { return number(key).value_or(0) == 0 ? 0 : count(key); }
  double required_number(std::string_view key) const { return required(number(key), key); }

  /// Throws `unsupported` if the key differs from this JSON text.
  void require(std::string_view key, std::string_view usual) const;
  /// For an option that would change the arithmetic.
  Error unsupported(std::string_view key, std::string_view supported = "") const;

 private:
  const Json* find(std::string_view key, bool (*is_right)(const Json&), std::string_view kind) const;

  template <class T>
  T required(std::optional<T> value, std::string_view key) const {
    if (!value) throw Error("{} lacks {}", path_, key);
    return *value;
  }

  std::string path_;
  std::shared_ptr<const Json> object_;
};

}  // namespace infer
