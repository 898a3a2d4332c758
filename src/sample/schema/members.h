// Which of an object's members are written, and in which order.
#pragma once

#include "sample/grammar/grammar.h"

namespace infer::grammar {

struct Members {
  struct Named {
    Sequence spelled;
    bool is_required = false;
  };

  /// Some of the named ones in their order, and then extras.
  Sequence in_order(Grammar& grammar) const;
  /// A grammar needs a rule for each set of members that it has seen, so it keeps track of a few. Any further optional
  /// one may come again. With more required ones than that, or with a limit on their number, this is in_order().
  Sequence in_any_order(Grammar& grammar) const;

  std::vector<Named> named;
  Sequence extra;  ///< one that is not named
  Sequence separator;
  uint32_t least = 0;
  uint32_t most = kUnbounded;
};

/// What is left of a count, which may be unbounded.
inline uint32_t minus(uint32_t count, uint32_t taken) {
  return count == kUnbounded ? count : count - std::min(count, taken);
}

}  // namespace infer::grammar
