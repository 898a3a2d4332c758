#include "tools/suggestion.h"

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

std::string suggestion(std::string_view typed, std::span<const std::string> words, std::string_view help) {
  const std::string given = bare(typed);
  std::string advice = str("see `{}`", help);
  size_t fewest = SIZE_MAX;
  for (const std::string& word : words) {
    const std::string known = bare(word);
    const size_t edits = edit_distance(given, known);
    const auto [shorter, longer] = std::minmax({given.size(), known.size()});
    const bool shares_start = shorter >= 3 && given.compare(0, shorter, known, 0, shorter) == 0;
    if (edits >= fewest || (edits > longer / 3 && !shares_start)) continue;
    fewest = edits;
    advice = str("did you mean {}?", word);
  }
  return advice;
}

}  // namespace infer::cli
