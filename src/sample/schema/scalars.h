// The strings and numbers that schemas allow, as JSON spells them.
#pragma once

#include "sample/schema/regular.h"
#include "sample/schema/schemas.h"

namespace infer::grammar {

class Scalars {
 public:
  using Term = Regular::Term;

  explicit Scalars(Grammar& grammar) : grammar_(grammar), regular_(grammar) {}

  Regular& regular() { return regular_; }

  /// The strings that they allow, not yet spelled.
  Term texts(const Schemas& schemas);
  Sequence string(Term texts);
  Sequence string(const Schemas& schemas);
  Sequence number(const Schemas& schemas);
  /// Those of their constants that their other keywords allow. They have no branches.
  std::optional<std::vector<Json>> constants(const Schemas& schemas);

 private:
  Term plain_texts(const Schemas& schemas);
  Term numbers(const Schemas& schemas);
  Sequence escaped(const Ranges& characters);

  Grammar& grammar_;
  Regular regular_;
  std::map<Ranges, Sequence> escapes_;
  std::map<Term, Sequence> strings_;
  std::map<Term, Sequence> numbers_;
};

}  // namespace infer::grammar
