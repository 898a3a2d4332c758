#include "formats/metadata.h"

#include <type_traits>

#include "base/error.h"

namespace infer {
namespace {

template <class T>
constexpr bool kIsNumber = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

/// Whether a stored From can be read as a To.
template <class From, class To>
constexpr bool kReadable = std::is_same_v<From, To> ||
                           (kIsNumber<From> && kIsNumber<To> && (std::is_integral_v<From> || !std::is_integral_v<To>));
template <class From, class To>
constexpr bool kReadable<std::vector<From>, std::vector<To>> = kReadable<From, To>;

template <class To>
std::optional<To> read(const Metadata& metadata, std::string_view key, std::string_view kind) {
  const MetadataValue* value = metadata.find(key);
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class From>(const From& stored) -> To {
        if constexpr (!kReadable<From, To>) {
          throw Error("the model's key {} should be {}; the file is damaged", quote(key), kind);
        } else if constexpr (std::is_arithmetic_v<To>) {
          return static_cast<To>(stored);
        } else {
          return To(stored.begin(), stored.end());
        }
      },
      *value);
}

}  // namespace

void Metadata::set(std::string key, MetadataValue value) {
  const auto [place, is_new] = places_.try_emplace(key, entries_.size());
  if (is_new) {
    entries_.emplace_back(std::move(key), std::move(value));
  } else {
    entries_[place->second].second = std::move(value);
  }
}

void Metadata::erase(std::string_view key) {
  const auto found = places_.find(key);
  if (found == places_.end()) return;
  const size_t place = found->second;
  places_.erase(found);
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(place));
  for (auto& [name, other] : places_) other -= other > place ? 1 : 0;
}

const MetadataValue* Metadata::find(std::string_view key) const {
  const auto found = places_.find(key);
  return found == places_.end() ? nullptr : &entries_[found->second].second;
}

bool Metadata::is_array(std::string_view key) const {
  return contains(key) && find(key)->index() >= std::variant_size_v<MetadataValue> / 2;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const { return read<int64_t>(*this, key, "an integer"); }

std::optional<double> Metadata::number(std::string_view key) const { return read<double>(*this, key, "a number"); }

std::optional<bool> Metadata::flag(std::string_view key) const { return read<bool>(*this, key, "true or false"); }

std::optional<std::string> Metadata::text(std::string_view key) const {
  return read<std::string>(*this, key, "a string");
}

std::vector<int64_t> Metadata::integers(std::string_view key) const {
  return read<std::vector<int64_t>>(*this, key, "an array of integers").value_or(std::vector<int64_t>());
}

std::vector<bool> Metadata::flags(std::string_view key) const {
  if (const auto* booleans = std::get_if<std::vector<bool>>(find(key))) return *booleans;
  const std::vector<int64_t> numbers = integers(key);
  return {numbers.begin(), numbers.end()};
}

std::vector<float> Metadata::numbers(std::string_view key) const {
  return read<std::vector<float>>(*this, key, "an array of numbers").value_or(std::vector<float>());
}

std::span<const std::string> Metadata::texts(std::string_view key) const {
  const MetadataValue* value = find(key);
  if (value == nullptr) return {};
  if (const auto* strings = std::get_if<std::vector<std::string>>(value)) return *strings;
  throw Error("the model's key {} should be an array of strings; the file is damaged", quote(key));
}

}  // namespace infer
