// What llama.cpp makes of a tokenizer's keys, where that is not what Tokenizer makes of them.
#include <set>

#include "base/format.h"
#include "formats/metadata.h"
#include "text/tokenizer/merge_order.h"
#include "text/tokenizer_import.h"

namespace infer {

using namespace tokenizing;

namespace {

/// Ranking by scores joins any two tokens that spell a third. A list made from a SentencePiece model does so too.
bool lists_every_pair(const Metadata& metadata) {
  const Vocabulary vocabulary(metadata, Alphabet::sentencepiece);
  const MergeOrder order(metadata, vocabulary);
  std::set<size_t> lengths;  // to try every cut of a long token would take quadratic time
  for (Token token = 0; static_cast<size_t>(token) < vocabulary.size(); ++token)
    lengths.insert(vocabulary.spelling(token).size());
  for (Token token = 0; static_cast<size_t>(token) < vocabulary.size(); ++token) {
    if (vocabulary.type(token) != TokenType::normal) continue;
    const std::string_view spelling = vocabulary.spelling(token);
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      if (!lengths.contains(cut) || !lengths.contains(spelling.size() - cut)) continue;
      const Token left = vocabulary.find_text(spelling.substr(0, cut));
      const Token right = vocabulary.find_text(spelling.substr(cut));
      if (left != kNoToken && right != kNoToken && order.rank(token, cut) == MergeOrder::kNever) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<std::string> llama_cpp_tokenizer_differences(const Metadata& metadata) {
  std::vector<std::string> lines;
  if (metadata.contains(key::kPatterns)) {
    lines.emplace_back("llama.cpp has no name for this model's pre-tokenizer, and will cut words in other places");
  }
  if (metadata.contains(key::kWholeWords)) {
    lines.emplace_back(
        "llama.cpp will not follow this model's ignore_merges setting, so rare words may get other tokens");
  }
  if (const std::optional<std::string> form = metadata.text(key::kNormalForm)) {
    lines.push_back(str("llama.cpp will not normalize text to {}", printable(*form)));
  }
  if (metadata.contains(key::kStripBefore) || metadata.contains(key::kStripAfter)) {
    lines.emplace_back("llama.cpp may keep white space that this model's added tokens swallow");
  }
  if (metadata.text(key::kModel) != "llama") return lines;

  const std::optional<std::string> scheme = metadata.text(key::kPrependScheme);
  if (scheme == "first" || scheme == "always") {
    lines.push_back(str("llama.cpp will add a space, which this model does not, {}before a leading space",
                        scheme == "first" ? "after each special token and " : ""));
  }
  if (metadata.contains(key::kMerges) && !lists_every_pair(metadata)) {
    lines.emplace_back("llama.cpp will join pairs of tokens that this model's merges do not list");
  }
  return lines;
}

}  // namespace infer
