#include "chat/placeholders.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "base/format.h"

namespace infer::chat {
namespace {

void insert_before_last(std::string_view anchor, const std::string& text, MarkedText& into) {
  constexpr size_t kFarthest = 1 << 14;
  const size_t start = into.text.size() - std::min(kFarthest, into.text.size());
  const size_t found = std::string_view(into.text).substr(start).rfind(anchor);
  if (found == std::string_view::npos) return;
  const size_t at = start + found;
  into.text.insert(at, text);
  auto later = into.literal.end();
  for (; later != into.literal.begin() && later[-1].end > at; --later)
    later[-1] = {later[-1].begin + (later[-1].begin < at ? 0 : text.size()), later[-1].end + text.size()};
  if (later == into.literal.end() || later->begin >= at) into.literal.insert(later, {at, at + text.size()});
}

}  // namespace

Placeholders::Placeholders() {
  thread_local std::random_device device;  // opening one takes longer than rendering a short conversation
  prefix_ = str("z{:08x}{:08x}{:08x}", device(), device(), device());
}

std::string Placeholders::word_for(const Meaning& meaning) {
  const auto known = meaning.anchor ? meanings_.end() : std::ranges::find(meanings_, meaning);
  const size_t number = known - meanings_.begin();
  if (known == meanings_.end()) meanings_.push_back(meaning);
  return str("{}{}x", prefix_, number);
}

std::string Placeholders::stand_for(std::string_view marker) { return word_for({std::string(marker)}); }

std::string Placeholders::stand_for_missing(std::string_view marker) { return word_for({std::string(marker), true}); }

std::string Placeholders::stand_for_text_before(std::string text, std::string_view anchor) {
  return word_for({std::move(text), false, std::string(anchor)});
}

MarkedText Placeholders::expanded(const MarkedText& rendered) const {
  const std::string_view text = rendered.text;
  MarkedText result;
  std::vector<bool> is_placed(meanings_.size());
  auto range = rendered.literal.begin();
  for (size_t from = 0;;) {
    const size_t to = std::min(text.find(prefix_, from), text.size());
    for (; range != rendered.literal.end() && range->begin < to; ++range) {
      const size_t begin = std::max(range->begin, from);
      const size_t end = std::min(range->end, to);
      if (begin < end) result.literal.push_back({result.text.size() + begin - from, result.text.size() + end - from});
      if (range->end > to) break;
    }
    result.text += text.substr(from, to - from);
    if (to == text.size()) return result;
    size_t number = 0;
    const auto [end, error] = std::from_chars(text.data() + to + prefix_.size(), text.data() + text.size(), number);
    if (error != std::errc() || number >= meanings_.size()) return result;
    const auto& [own, is_only_if_missing, anchor] = meanings_[number];
    if (!anchor && !(is_only_if_missing && result.text.ends_with(own))) result.text += own;
    if (anchor && !is_placed[number]) insert_before_last(*anchor, own, result);
    is_placed[number] = true;
    from = std::min<size_t>(end + 1 - text.data(), text.size());
  }
}

}  // namespace infer::chat
