// Regular languages over characters, with intersection and complement. Brzozowski's derivatives make them automata.
#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "sample/grammar/grammar.h"

namespace infer::grammar {

/// Equal expressions are one term. The work counts against the grammar's limit.
class Regular {
 public:
  using Term = uint32_t;
  static constexpr Term kNothing = 0, kEmpty = 1, kAnything = 2;

  explicit Regular(Grammar& grammar);

  Term one_of(const Ranges& characters);
  Term literal(std::string_view text);
  Term then(Term first, Term second);
  Term either(const std::vector<Term>& terms) { return combine(Kind::either, terms); }
  Term both(const std::vector<Term>& terms) { return combine(Kind::both, terms); }
  Term all_but(Term term);
  Term repeat(Term term, uint32_t least, uint32_t most = kUnbounded);
  /// Decimal digits whose number is divisible.
  Term multiple_of(uint32_t divisor) { return make({Kind::multiple, {divisor, 0}}, true); }

  bool matches(Term term, std::string_view text);
  /// Adds it to the grammar. `spell` gives how a character of a set is written.
  Sequence add(Term term, const std::function<Sequence(const Ranges&)>& spell);

 private:
  enum class Kind { either, both, empty, set, then, all_but, repeat, multiple };
  /// Its operands are terms, a set's number, or after a term its counts, or a divisor and a remainder.
  using Node = std::pair<Kind, std::vector<uint32_t>>;

  void spend(size_t lookups) { grammar_.spend(20 * lookups); }
  Term make(Node node, bool may_be_empty);
  Term combine(Kind kind, const std::vector<Term>& terms);
  /// What is left of its texts that start with the character.
  Term after(Term term, uint32_t character);
  Term derive(const Node& node, uint32_t character);
  /// The characters at which after() may start to give something else.
  void add_cuts(Term term, std::set<Term>& seen, std::set<uint32_t>& cuts);

  Grammar& grammar_;
  std::map<Node, Term> terms_;
  std::vector<const Node*> nodes_;
  std::vector<bool> may_be_empty_;
  std::map<Ranges, Term> set_terms_;
  std::vector<const Ranges*> sets_;
  std::unordered_map<uint64_t, Term> derivatives_;
};

}  // namespace infer::grammar
