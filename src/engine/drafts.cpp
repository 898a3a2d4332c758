#include "engine/drafts.h"

#include <algorithm>

namespace infer {

DraftPlan plan_drafts(std::span<const std::span<const double>> chances, const StepRoom& room, double draft_cost) {
  struct Row {
    double gain;  ///< the chance that it and all before it are right
    size_t sequence;
  };
  std::vector<Row> rows;
  for (size_t sequence = 0; sequence < chances.size(); ++sequence) {
    double all_right = 1;
    for (const double chance : chances[sequence]) rows.push_back({all_right *= chance, sequence});
  }
  std::ranges::sort(rows, std::greater(), &Row::gain);

  // One request's draft must not hold up the others for long.
  constexpr double kLongestDelay = 2;
  DraftPlan best = {std::vector<size_t>(chances.size())};
  size_t best_count = 0;
  double gain = 0;
  for (size_t count = 1; count <= std::min(rows.size(), room.spare_rows); ++count) {
    gain += rows[count - 1].gain;
    const double drafting = static_cast<double>(count) * draft_cost * room.costs.of(1);
    const double delay = (room.costs.of(room.rows + count) + drafting) / room.costs.of(room.rows);
    if (chances.size() > 1 && delay > kLongestDelay) break;
    const double speedup = (1 + gain / static_cast<double>(chances.size())) / std::max(delay, 1.0);
    if (speedup <= std::max(best.speedup, kLeastSpeedup)) continue;
    best.speedup = speedup;
    best_count = count;
  }
  for (const Row& row : std::span(rows).first(best_count)) ++best.lengths[row.sequence];
  return best;
}

}  // namespace infer
