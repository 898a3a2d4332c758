// A model's key-value description, under GGUF's keys and with GGUF's value types.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace infer {

template <class... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;

/// The exact type is kept, because other readers of a written file insist on it.
using MetadataValue = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool, std::string,
                                    uint64_t, int64_t, double>;

/// The getters give nothing for an absent key, accept any width of the kind they name, and throw an Error for a
/// value of another kind.
class Metadata {
 public:
  using Entry = std::pair<std::string, MetadataValue>;

  /// Replaces an earlier value in its place.
  void set(std::string key, MetadataValue value);
  void erase(std::string_view key);

  const MetadataValue* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  bool is_array(std::string_view key) const;
  /// In the order they were set.
  const std::vector<Entry>& entries() const { return entries_; }

  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;

  std::vector<int64_t> integers(std::string_view key) const;
  /// From an array of booleans, or of integers.
  std::vector<bool> flags(std::string_view key) const;
  std::vector<float> numbers(std::string_view key) const;
  std::span<const std::string> texts(std::string_view key) const;

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace infer
