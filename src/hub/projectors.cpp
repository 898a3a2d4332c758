#include "hub/projectors.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/format.h"
#include "base/strings.h"
#include "hub/gguf_files.h"

namespace infer::hub {
namespace {

namespace fs = std::filesystem;

/// Of a name in lower case, what lies between other characters than letters and digits.
std::vector<std::string> words_in(const fs::path& file) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : lower_case(file.stem().string())) {
    if (std::isalnum(letter) != 0) words.back() += static_cast<char>(letter);
    if (std::isalnum(letter) == 0 && !words.back().empty()) words.emplace_back();
  }
  return words;
}

/// Whether some of the words in a row make it, as "qwen3" and "vl" make "qwen3vl".
bool is_spelled_by(const std::vector<std::string>& words, const std::string& word) {
  for (size_t first = 0; first < words.size(); ++first) {
    std::string joined;
    for (size_t i = first; i < words.size() && joined.size() < word.size(); ++i) joined += words[i];
    if (joined == word) return true;
  }
  return false;
}

/// The higher the better. Nothing if the name has a word of some other model.
std::optional<size_t> fitness(const fs::path& mmproj, const fs::path& model) {
  constexpr std::array<std::string_view, 9> kCommonWords = {"",    "mmproj", "model", "q8", "fp32",
                                                            "f32", "bf16",   "fp16",  "f16"};  // the worst first
  const std::vector<std::string> own = words_in(model);
  const std::vector<std::string> words = words_in(mmproj);
  if (!is_projector(mmproj.generic_string())) return std::nullopt;
  size_t shared = 0;
  size_t encoding = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t common = std::ranges::find(kCommonWords, words[i]) - kCommonWords.begin();
    if (common < kCommonWords.size()) {
      encoding = std::max(encoding, common);
      i += words[i] == "q8" ? 1 : 0;  // its "_0"
    } else if (is_spelled_by(own, words[i])) {
      ++shared;
    } else {
      return std::nullopt;
    }
  }
  return shared * kCommonWords.size() + encoding;
}

}  // namespace

std::optional<std::string> choose_projector(std::span<const std::string> paths, const std::string& model) {
  std::optional<std::pair<size_t, std::string>> best;
  for (const std::string& path : paths) {
    if (const std::optional<size_t> score = fitness(path, model))
      best = std::max(best, std::optional(std::pair(*score, path)));
  }
  return best ? std::optional(best->second) : std::nullopt;
}

}  // namespace infer::hub
