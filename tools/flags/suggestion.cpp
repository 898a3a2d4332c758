#include "tools/flags/suggestion.h"

#include <algorithm>

#include "base/edit_distance.h"
#include "base/format.h"
#include "base/strings.h"

namespace infer::cli {
namespace {

std::string bare(std::string_view word) {
  constexpr size_t kLongest = 100;
  return lower_case(word.substr(std::min(word.find_first_not_of('-'), word.size()), kLongest));
}

}  // namespace

std::optional<std::string> nearest_word(std::string_view typed, std::span<const std::string> words) {
  const std::string given = bare(typed);
  std::optional<std::string> nearest;
  size_t fewest = SIZE_MAX;
  for (const std::string& word : words) {
    const std::string known = bare(word);
    const size_t edits = edit_distance(given, known);
    const auto [shorter, longer] = std::minmax({given.size(), known.size()});
    const bool shares_start = shorter >= 3 && given.compare(0, shorter, known, 0, shorter) == 0;
    if (edits >= fewest || (edits > longer / 3 && !shares_start)) continue;
    fewest = edits;
    nearest = word;
  }
  return nearest;
}

std::string suggestion(std::string_view typed, std::span<const std::string> words, std::string_view help) {
  const std::optional<std::string> nearest = nearest_word(typed, words);
  return nearest ? str("did you mean {}?", *nearest) : str("see `{}`", help);
}

}  // namespace infer::cli
