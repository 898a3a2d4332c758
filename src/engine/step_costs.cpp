#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace infer {
namespace {

/// That of a fast CPU, so that long drafts get tried.
constexpr double kHopedTokenCost = 0.1;

double cost_at(size_t rows, double token_cost) { return 1 + token_cost * static_cast<double>(rows - 1); }

/// On the line through two points.
double on_line(double x, double x0, double y0, double x1, double y1) { return std::lerp(y0, y1, (x - x0) / (x1 - x0)); }

}  // namespace

StepCosts::StepCosts(std::optional<double> token_cost) : learns_(!token_cost) {
  std::ranges::transform(kSizes, costs_.begin(),
                         [&](size_t rows) { return cost_at(rows, token_cost.value_or(kHopedTokenCost)); });
}

double StepCosts::of(size_t rows) const {
  if (rows > kSizes.back())
    return on_line(rows, 1, costs_.front(), kSizes.back(), std::max(costs_.front(), costs_.back()));
  const size_t above = std::lower_bound(kSizes.begin() + 1, kSizes.end(), rows) - kSizes.begin();
  return on_line(rows, kSizes[above - 1], costs_[above - 1], kSizes[above], costs_[above]);
}

/// Between sizes that were tried, a line. Past the largest, tokens cost what they have so far, but a lower cost than
/// the hoped one is believed only for twice as many.
void StepCosts::guess_untried() {
  size_t tried = 0;
  for (size_t next = 1; next < kSizes.size(); ++next) {
    if (counts_[next] == 0) continue;
    for (size_t i = tried + 1; i < next; ++i)
      costs_[i] = on_line(kSizes[i], kSizes[tried], costs_[tried], kSizes[next], costs_[next]);
    tried = next;
  }
  const double hoped = costs_[0] * kHopedTokenCost;
  const double known = tried == 0 ? hoped : std::max(costs_[tried] - costs_[0], 0.0) / (kSizes[tried] - 1);
  for (size_t i = tried + 1; i < kSizes.size(); ++i)
    costs_[i] =
        costs_[i - 1] + (kSizes[i] - kSizes[i - 1]) * (kSizes[i] <= 2 * kSizes[tried] ? known : std::max(known, hoped));
}

void StepCosts::record(size_t rows, double seconds) {
  if (!learns_ || seconds <= 0) return;
  const auto distance = [&](size_t size) { return std::abs(std::log(static_cast<double>(size) / rows)); };
  const size_t nearest = std::ranges::min_element(kSizes, {}, distance) - kSizes.begin();
  const bool is_other_size = std::exchange(last_size_, nearest) != nearest;
  if (unit_seconds_ == 0) {
    unit_seconds_ = seconds / of(rows);
    return;
  }
  // One step that another program held up must not teach much.
  const double surprise = std::clamp(seconds / (unit_seconds_ * of(rows)), 0.67, 1.5);
  unit_seconds_ *= std::pow(surprise, is_other_size ? 0.1 : 0.3);
  if (is_other_size) costs_[nearest] *= std::pow(surprise, std::max(0.1, 1 / (1.5 + counts_[nearest]++)));
  // A size that seems dear is not used, and so never corrected. It slowly comes back to the hoped cost.
  constexpr double kFading = 0.0005;
  for (size_t i = 1; i < kSizes.size(); ++i)
    costs_[i] = std::min(costs_[i], std::lerp(costs_[i], costs_[0] * cost_at(kSizes[i], kHopedTokenCost), kFading));
  guess_untried();
}

}  // namespace infer
