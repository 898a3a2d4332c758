#include "chat/placeholders.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "base/format.h"

namespace infer::chat {

Placeholders::Placeholders() {
  thread_local std::random_device device;  // opening one takes longer than rendering a short conversation
  prefix_ = str("z{:08x}{:08x}{:08x}", device(), device(), device());
}

std::string Placeholders::stand_for(std::string_view marker) {
  const auto known = std::ranges::find(markers_, marker);
  const size_t number = known - markers_.begin();
  if (known == markers_.end()) markers_.emplace_back(marker);
  return str("{}{}x", prefix_, number);
}

std::string Placeholders::stand_for_missing(std::string_view marker) { return stand_for(only_if_missing_ = marker); }

MarkedText Placeholders::expanded(const MarkedText& rendered) const {
  const std::string_view text = rendered.text;
  MarkedText result;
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
    if (error != std::errc() || number >= markers_.size()) return result;
    const std::string& marker = markers_[number];
    if (marker != only_if_missing_ || !result.text.ends_with(marker)) result.text += marker;
    from = std::min<size_t>(end + 1 - text.data(), text.size());
  }
}

}  // namespace infer::chat
