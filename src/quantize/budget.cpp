#include "quantize/budget.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "base/memory.h"

namespace infer {
namespace {

using Lists = std::vector<std::vector<Offer>>;

/// The bytes above the smallest offers are counted in this many units.
constexpr size_t kUnits = 1 << 16;

uint64_t smallest(const std::vector<Offer>& list) { return std::ranges::min(list, {}, &Offer::bytes).bytes; }

/// A knapsack, since one matrix can be a third of a model: a price on bytes would leave much of the budget unused.
std::vector<size_t> cheapest(const Lists& lists, uint64_t spare) {
  const uint64_t unit = spare / kUnits + 1;
  const size_t units = spare / unit;
  const auto units_of = [&](size_t list, size_t offer) {
    return divide_up(lists[list][offer].bytes - smallest(lists[list]), unit);
  };
  std::vector<double> least(units + 1);  // the cost so far, by the units that it may use
  std::vector<std::vector<uint8_t>> best(lists.size(), std::vector<uint8_t>(units + 1));
  for (size_t list = 0; list < lists.size(); ++list) {
    std::vector<double> next(units + 1, std::numeric_limits<double>::infinity());
    for (size_t offer = 0; offer < lists[list].size(); ++offer) {
      const size_t own = units_of(list, offer);
      for (size_t used = own; used <= units; ++used) {
        const double cost = least[used - own] + lists[list][offer].cost;
        if (cost >= next[used]) continue;
        next[used] = cost;
        best[list][used] = offer;
      }
    }
    least = std::move(next);
  }
  std::vector<size_t> choices(lists.size());
  for (size_t list = lists.size(), used = units; list-- > 0;) used -= units_of(list, choices[list] = best[list][used]);
  return choices;
}

/// Takes the upgrade that fits and gains most for its bytes. False if there is none.
bool upgrade(const Lists& lists, std::vector<size_t>& choices, uint64_t budget) {
  for (size_t list = 0; list < lists.size(); ++list) budget -= lists[list][choices[list]].bytes;
  double best_gain = -1;
  std::pair<size_t, size_t> best;
  for (size_t list = 0; list < lists.size(); ++list) {
    const Offer& present = lists[list][choices[list]];
    for (size_t offer = 0; offer < lists[list].size(); ++offer) {
      const auto [bytes, cost, time] = lists[list][offer];
      if (bytes <= present.bytes || bytes - present.bytes > budget || cost > present.cost) continue;
      const double gain = (present.cost - cost) / static_cast<double>(bytes - present.bytes);
      if (gain > best_gain) std::tie(best_gain, best) = std::pair(gain, std::pair(list, offer));
    }
  }
  if (best_gain >= 0) choices[best.first] = best.second;
  return best_gain >= 0;
}

}  // namespace

std::vector<size_t> spend(const Lists& lists, uint64_t budget) {
  uint64_t spare = budget;
  for (const std::vector<Offer>& list : lists) spare -= smallest(list);
  std::vector<size_t> choices = cheapest(lists, spare);
  // The price of time depends on the totals, which it then changes a little.
  Lists priced = lists;
  for (int round = 0; round < 2; ++round) {
    double cost = 0;
    double time = 0;
    for (size_t list = 0; list < lists.size(); ++list) {
      cost += lists[list][choices[list]].cost;
      time += lists[list][choices[list]].time;
    }
    if (time == 0) break;
    for (size_t list = 0; list < lists.size(); ++list) {
      for (size_t offer = 0; offer < lists[list].size(); ++offer)
        priced[list][offer].cost = lists[list][offer].cost + kWorthOfTime * cost * lists[list][offer].time / time;
    }
    choices = cheapest(priced, spare);
  }
  while (upgrade(priced, choices, budget)) continue;
  return choices;
}

}  // namespace infer
