// Sets of characters or tokens.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace infer::grammar {

constexpr uint32_t kLastCharacter = 0x10ffff;

class Ranges {
 public:
  /// The first and the last.
  using Range = std::pair<uint32_t, uint32_t>;

  Ranges() = default;
  /// In any order; they may overlap.
  explicit Ranges(std::vector<Range> ranges) {
    std::ranges::sort(ranges);
    for (const Range& range : ranges) {
      if (ranges_.empty() || range.first > ranges_.back().second + 1) ranges_.push_back(range);
      ranges_.back().second = std::max(ranges_.back().second, range.second);
    }
  }
  Ranges(uint32_t first, uint32_t last) : ranges_{{first, last}} {}

  /// From ASCII characters in pairs, as in "09af".
  static Ranges of_pairs(std::string_view pairs) {
    std::vector<Range> ranges;
    for (size_t i = 0; i < pairs.size(); i += 2) ranges.emplace_back(pairs[i], pairs[i + 1]);
    return Ranges(std::move(ranges));
  }

  const std::vector<Range>& list() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool has(uint32_t item) const {
    const auto found = std::ranges::lower_bound(ranges_, item, {}, &Range::second);
    return found != ranges_.end() && found->first <= item;
  }

  /// The others, up to `last`.
  Ranges inverse(uint32_t last = kLastCharacter) const {
    Ranges others;
    uint32_t next = 0;
    for (const Range& range : ranges_) {
      if (range.first > next) others.ranges_.emplace_back(next, range.first - 1);
      next = range.second + 1;
    }
    if (next <= last) others.ranges_.emplace_back(next, last);
    return others;
  }

  Ranges with(const Ranges& other) const {
    std::vector<Range> all = ranges_;
    all.insert(all.end(), other.ranges_.begin(), other.ranges_.end());
    return Ranges(std::move(all));
  }
  Ranges without(const Ranges& other) const { return inverse().with(other).inverse(); }

  bool operator==(const Ranges&) const = default;
  bool operator<(const Ranges& other) const { return ranges_ < other.ranges_; }

 private:
  std::vector<Range> ranges_;  ///< rising, and with gaps between them
};

}  // namespace infer::grammar
