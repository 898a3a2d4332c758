#include "sample/schema/members.h"

#include <functional>

namespace infer::grammar {

Sequence Members::in_order(Grammar& grammar) const {
  const auto separator_after = [&](size_t count) { return count > 0 ? separator : Sequence(); };
  const auto counts =
      static_cast<uint32_t>(std::min<size_t>(named.size(), most == kUnbounded ? std::max(least, 1U) : most));
  std::vector<Sequence> rests;  // by how many have come
  for (uint32_t count = 0; count <= counts; ++count) {
    const Rule rule = grammar.new_rule();
    if (count >= least) grammar.add_alternative(rule, {});
    const Sequence more = grammar.repeat(separator + extra, minus(least, count + 1), minus(most, count + 1));
    if (count < most) grammar.add_alternative(rule, separator_after(count) + extra + more);
    rests.push_back(call(rule));
  }
  for (size_t i = named.size(); i-- > 0;) {
    const Sequence member = grammar.choice({named[i].spelled});
    for (uint32_t count = 0; count <= std::min<size_t>(counts, i); ++count) {
      const Rule rule = grammar.new_rule();
      if (!named[i].is_required) grammar.add_alternative(rule, rests[count]);
      if (count < most)
        grammar.add_alternative(rule, separator_after(count) + member + rests[std::min(count + 1, counts)]);
      rests[count] = call(rule);
    }
  }
  return rests[0];
}

Sequence Members::in_any_order(Grammar& grammar) const {
  constexpr size_t kMostTracked = 6;
  std::vector<Named> sorted = named;
  const size_t required =
      std::stable_partition(sorted.begin(), sorted.end(), std::mem_fn(&Named::is_required)) - sorted.begin();
  if (required > kMostTracked || least > required || most != kUnbounded) return in_order(grammar);

  std::vector<Sequence> tracked;
  std::vector<Sequence> others = {extra};
  for (const Named& each : sorted)
    (tracked.size() < kMostTracked ? tracked : others).push_back(grammar.choice({each.spelled}));
  const Sequence other = grammar.choice(others);
  const Sequence gap = grammar.choice({separator});
  const size_t needed = (size_t{1} << required) - 1;

  std::vector<Rule> rests(size_t{1} << tracked.size());  // by the set that has come, a bit for each
  for (Rule& rule : rests) rule = grammar.new_rule();
  const auto fill = [&](Rule rule, size_t seen, const Sequence& before) {
    if ((seen & needed) == needed) grammar.add_alternative(rule, {});
    grammar.add_alternative(rule, before + other + call(rests[seen]));
    for (size_t i = 0; i < tracked.size(); ++i) {
      if ((seen >> i & 1) == 0) grammar.add_alternative(rule, before + tracked[i] + call(rests[seen | size_t{1} << i]));
    }
    return call(rule);
  };
  for (size_t seen = 0; seen < rests.size(); ++seen) fill(rests[seen], seen, gap);
  return fill(grammar.new_rule(), 0, {});
}

}  // namespace infer::grammar
