// The time that `strftime_now` shows.
#pragma once

#include <cstdint>
#include <optional>

#include "jinja/text.h"

namespace infer::jinja {

class Clock {
 public:
  /// Stands at `fixed` (seconds since 1970), else at SOURCE_DATE_EPOCH, both in UTC; else at the local time.
  explicit Clock(std::optional<int64_t> fixed);

  bool is_fixed() const { return !local_; }
  /// Seconds since 1970.
  int64_t seconds() const { return seconds_; }
  /// The `fixed` time that shows what this clock shows.
  int64_t shown_seconds() const;

  /// As Python's strftime on a time without a zone.
  Text format(Budget& budget, const Text& pattern) const;

 private:
  int64_t seconds_ = 0;
  bool local_ = false;
};

}  // namespace infer::jinja
