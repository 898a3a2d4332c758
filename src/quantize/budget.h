// Spending a number of bytes where they lower a cost most.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace infer {

constexpr double kWorthOfTime = 0.3;

struct Offer {
  uint64_t bytes;
  double cost;
  double time = 0;  ///< that it adds to decoding a token
};

/// Chooses one offer from each list within `budget`, and then spends what is left on whatever does no harm. The
/// smallest offers together must fit. The total cost is nearly the least, but for where time is saved: a hundredth more
/// time in all must lower the total cost by kWorthOfTime hundredths.
std::vector<size_t> spend(const std::vector<std::vector<Offer>>& lists, uint64_t budget);

}  // namespace infer
