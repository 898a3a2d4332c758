// Regular languages over characters, with intersection and complement. Brzozowski's derivatives make them automata.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <unordered_map>

#include "sample/grammar/grammar.h"

namespace infer::grammar {

/// Equal expressions are one term. The work counts against the grammar's limit.
class Regular {
 public:
  using Term = uint32_t;
  static constexpr Term kNothing = 0, kEmpty = 1, kAnything = 2;

  /// Gives how a character of a set is written.
  using Spelling = std::function<Sequence(const Ranges&)>;
  /// The start of an automaton that is followed in steps.
  struct Steps {
    Rule start;
    uint32_t moves_needed;  ///< kUnbounded if it has no text
  };

  explicit Regular(Grammar& grammar);

  /// As characters_with() gives them.
  const Ranges& with_property(const std::string& name);

  Term one_of(const Ranges& characters);
  Term literal(std::string_view text);
  Term then(Term first, Term second);
  Term either(const std::vector<Term>& terms) { return combine(Kind::either, terms); }
  Term both(const std::vector<Term>& terms) { return combine(Kind::both, terms); }
  Term all_but(Term term);
  /// The texts in which none of its own occurs.
  Term without(Term term) { return all_but(then(kAnything, then(term, kAnything))); }
  Term repeat(Term term, uint32_t least, uint32_t most = kUnbounded);
  Term of_length(uint32_t least, uint32_t most) { return repeat(one_of({0, kLastCharacter}), least, most); }
  /// Decimal digits whose number is divisible. A point among them is passed over.
  Term multiple_of(uint32_t divisor) { return make({Kind::multiple, {divisor, 0}}, true); }
  /// A term that is defined later, by one in which it may occur after a character.
  Term recursive(bool may_be_empty);
  void define(Term recursive, Term definition) { definitions_[nodes_[recursive]->second[0]] = definition; }

  bool matches(Term term, std::string_view text);
  bool is_empty(Term term) { return states_of(term)[0].moves_needed == kUnbounded; }
  /// Adds it to the grammar.
  Sequence add(Term term, const Spelling& spell);
  /// The same for first_step(), which limits the length.
  Steps add_steps(Term term, const Spelling& spell);

 private:
  enum class Kind { either, both, empty, set, then, all_but, repeat, multiple, recursive };
  /// Its operands are terms, the number of a set or a definition, after a term its counts, or a divisor and a
  /// remainder.
  using Node = std::pair<Kind, std::vector<uint32_t>>;
  struct State {
    bool is_end;
    std::vector<std::pair<const Ranges*, uint32_t>> moves;  ///< to the states with these numbers
    uint32_t moves_needed = kUnbounded;
  };

  void spend(size_t lookups) { grammar_.spend(20 * lookups); }
  const Ranges& characters_of(Term set) const { return *sets_[nodes_[set]->second[0]]; }
  Term make(Node node, bool may_be_empty);
  Term combine(Kind kind, const std::vector<Term>& terms);
  /// What is left of its texts that start with the character.
  Term after(Term term, uint32_t character);
  Term derive(const Node& node, uint32_t character);
  /// The sets that after() looks at.
  void add_first_sets(Term term, std::set<Term>& seen, std::vector<Term>& sets);
  /// Splits the characters into classes that after() treats alike.
  const std::vector<Ranges>& classes_of(Term term);
  /// The automaton, with its start first. Each move leads towards an end.
  std::vector<State> states_of(Term term);

  Grammar& grammar_;
  std::map<std::string, Ranges> with_properties_;
  std::map<Node, Term> terms_;
  std::vector<const Node*> nodes_;
  std::vector<bool> may_be_empty_;
  std::map<Ranges, Term> set_terms_;
  std::vector<const Ranges*> sets_;
  std::vector<Term> definitions_;
  std::unordered_map<uint64_t, Term> derivatives_;
  std::map<std::vector<Term>, std::vector<Ranges>> classes_;
};

}  // namespace infer::grammar
