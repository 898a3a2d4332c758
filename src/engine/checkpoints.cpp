#include "engine/checkpoints.h"

#include <algorithm>
#include <cctype>

namespace infer {
namespace {

/// When a prompt comes back with its answer, its last few tokens have often been rewritten. The two agree up to the
/// last control token that a word follows.
size_t lasting_length(std::span<const Token> prompt, const Tokenizer& tokenizer) {
  constexpr size_t kLongestHeader = 16;
  const size_t last = prompt.size() - 1;
  for (size_t at = last; at > 0 && last - at < kLongestHeader; --at) {
    const std::string_view piece = tokenizer.piece(prompt[at]);
    if (tokenizer.is_control(prompt[at - 1]) && !piece.empty() &&
        std::isalpha(static_cast<unsigned char>(piece[0])) != 0)
      return at;
  }
  return last;
}

}  // namespace

std::vector<size_t> choose_checkpoints(std::span<const Token> prompt, const Tokenizer& tokenizer,
                                       const CacheShape& shape, size_t first_on_disk) {
  const size_t lasting = lasting_length(prompt, tokenizer);
  if (shape.can_rewind()) return {prompt.size()};

  // A state can be as large as the keys and values of a thousand tokens, so a prompt gets at most about 48.
  const size_t least_gap = std::max<size_t>(shape.page_tokens, prompt.size() / 32);
  const size_t most_gap = std::max({size_t{1024}, 4 * shape.window, prompt.size() / 16});
  const auto placed = [&](size_t length) { return length >= first_on_disk ? shape.page_start(length) : length; };
  std::vector<size_t> lengths;
  for (size_t at = 0, last = 0, last_end = 0; at + CacheShape::kNear < lasting; ++at) {
    const bool ends_message = tokenizer.is_control(prompt[at]) && at - last_end >= least_gap;
    if (!ends_message && at - last < most_gap) continue;
    lengths.push_back(placed(last = at));
    if (ends_message) last_end = at;
  }
  lengths.insert(lengths.end(), {placed(lasting), lasting});
  return lengths;
}

}  // namespace infer
