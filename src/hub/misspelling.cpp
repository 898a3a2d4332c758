#include "hub/misspelling.h"

#include <algorithm>
#include <cctype>

#include "base/edit_distance.h"
#include "base/strings.h"
#include "hub/disk.h"
#include "hub/gguf_files.h"
#include "hub/hub.h"

namespace infer::hub {
namespace {

std::string digits_in(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) == 0; });
  return text;
}

/// Short names end in a size such as 8b, where Ollama has a tag.
bool ends_in_size(std::string_view word) {
  return word.size() >= 2 && (word.ends_with('b') || word.ends_with('m')) &&
         std::isdigit(static_cast<unsigned char>(word[word.size() - 2])) != 0;
}

std::optional<std::string> short_name_near(const std::string& word) {
  const std::vector<CatalogueEntry> entries = catalogue();
  const auto slips = [&](const CatalogueEntry& entry) { return edit_distance(word, entry.name); };
  const auto nearest = std::ranges::min_element(entries, {}, slips);
  return slips(*nearest) <= (ends_in_size(word) ? 2U : 1U) ? std::optional(nearest->name) : std::nullopt;
}

/// Other digits make another model: gemma2 is no slip for gemma3.
std::optional<std::string> file_near(const std::string& word) {
  const auto is_near = [&](const std::string& name) {
    return digits_in(name) == digits_in(word) && edit_distance(word, lower_case(name)) <= 1;
  };
  for (const fs::path& entry : entries_in(".")) {
    std::string name = entry.filename().generic_string();
    std::error_code absent;
    if (is_gguf(name) ? is_near(name) || is_near(entry.stem().generic_string())
                      : is_near(name) && fs::is_directory(entry, absent))
      return name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> likely_meant(std::string_view word) {
  const std::optional<std::string> file = file_near(lower_case(word));
  return file ? file : short_name_near(lower_case(word));
}

std::vector<std::string> short_names_with(std::string_view word) {
  std::vector<std::string> names;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.name.find(lower_case(word)) != kNowhere) names.push_back(entry.name);
  }
  return names;
}

}  // namespace infer::hub
