// From a term to its finite automaton, and from that to rules.
#include "sample/schema/regular.h"

namespace infer::grammar {

void Regular::add_first_sets(Term term, std::set<Term>& seen, std::vector<Term>& sets) {
  spend(1);
  if (!seen.insert(term).second) return;
  const auto& [kind, of] = *nodes_[term];
  if (kind == Kind::set) {
    sets.push_back(term);
  } else if (kind == Kind::multiple) {
    for (const char each : std::string_view(".0123456789")) add_first_sets(one_of(Ranges(each, each)), seen, sets);
  } else if (kind == Kind::recursive) {
    add_first_sets(definitions_[of[0]], seen, sets);
  } else {
    const bool has_one_front = kind == Kind::repeat || (kind == Kind::then && !may_be_empty_[of[0]]);
    for (size_t i = 0; i < (has_one_front ? 1 : of.size()); ++i) add_first_sets(of[i], seen, sets);
  }
}

const std::vector<Ranges>& Regular::classes_of(Term term) {
  std::set<Term> seen;
  std::vector<Term> sets;
  add_first_sets(term, seen, sets);
  std::ranges::sort(sets);
  const auto [entry, is_new] = classes_.try_emplace(sets);
  if (!is_new) return entry->second;

  // By their first characters, the stretches that no set divides, with the sets that hold them.
  std::map<uint32_t, std::vector<Term>> stretches = {{0, {}}, {0xd800, {}}, {0xe000, {}}, {kLastCharacter + 1, {}}};
  for (const Term set : sets) {
    for (const auto& [first, last] : characters_of(set).list()) stretches.insert({{first, {}}, {last + 1, {}}});
  }
  for (const Term set : sets) {
    for (const auto& [first, last] : characters_of(set).list()) {
      for (auto within = stretches.find(first); within->first <= last; ++within, spend(2))
        within->second.push_back(set);
    }
  }
  std::map<std::vector<Term>, std::vector<Ranges::Range>> classes;
  for (auto each = stretches.begin(); each->first <= kLastCharacter; ++each) {
    const bool is_surrogate = each->first >= 0xd800 && each->first < 0xe000;
    if (!is_surrogate) classes[each->second].emplace_back(each->first, std::next(each)->first - 1);
  }
  for (auto& [holders, characters] : classes) entry->second.emplace_back(std::move(characters));
  return entry->second;
}

std::vector<Regular::State> Regular::states_of(Term term) {
  std::vector<Term> terms = {term};
  std::unordered_map<Term, uint32_t> numbers = {{term, 0}};
  std::vector<State> states;
  while (states.size() < terms.size()) {
    const Term own = terms[states.size()];
    std::map<Term, std::vector<Ranges::Range>> moves;
    for (const Ranges& characters : classes_of(own)) {
      const Term next = after(own, characters.list()[0].first);
      if (next == kNothing) continue;
      spend(1 + characters.list().size() / 4);
      moves[next].insert(moves[next].end(), characters.list().begin(), characters.list().end());
    }
    State& state = states.emplace_back(State{may_be_empty_[own]});
    for (auto& [next, characters] : moves) {
      const auto [entry, is_new] = numbers.try_emplace(next, terms.size());
      if (is_new) terms.push_back(next);
      const Term set = one_of(Ranges(std::move(characters)));
      state.moves.emplace_back(&characters_of(set), entry->second);
    }
  }

  std::vector<std::vector<uint32_t>> sources(states.size());
  std::vector<uint32_t> nearest;
  for (uint32_t i = 0; i < states.size(); ++i) {
    for (const auto& move : states[i].moves) sources[move.second].push_back(i);
    if (states[i].is_end) states[nearest.emplace_back(i)].moves_needed = 0;
  }
  for (size_t i = 0; i < nearest.size(); ++i) {
    const uint32_t reached = nearest[i];
    for (const uint32_t source : sources[reached]) {
      if (states[source].moves_needed == kUnbounded)
        states[nearest.emplace_back(source)].moves_needed = states[reached].moves_needed + 1;
    }
  }
  for (State& state : states)
    std::erase_if(state.moves, [&](const auto& move) { return states[move.second].moves_needed == kUnbounded; });
  return states;
}

Sequence Regular::add(Term term, const Spelling& spell) {
  const std::vector<State> states = states_of(term);
  std::vector<Rule> rules(states.size());
  for (Rule& rule : rules) rule = grammar_.new_rule();
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].is_end) grammar_.add_alternative(rules[i], {});
    for (const auto& [characters, next] : states[i].moves)
      grammar_.add_alternative(rules[i], spell(*characters) + call(rules[next]));
  }
  return call(rules[0]);
}

Regular::Steps Regular::add_steps(Term term, const Spelling& spell) {
  const std::vector<State> states = states_of(term);
  std::vector<Rule> rules(states.size());
  for (Rule& rule : rules) rule = grammar_.new_rule();
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].is_end) grammar_.add_alternative(rules[i], {});
    for (const auto& [characters, next] : states[i].moves)
      grammar_.add_alternative(rules[i], spell(*characters) + next_step(rules[next], states[next].moves_needed));
  }
  return {rules[0], states[0].moves_needed};
}

}  // namespace infer::grammar
