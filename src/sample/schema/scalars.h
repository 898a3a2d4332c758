// The strings and numbers that schemas allow, and how they are spelled.
#pragma once

#include "sample/schema/regular.h"
#include "sample/schema/schemas.h"

namespace infer::grammar {

/// It keeps what it has added to the grammar, so schemas that share one compile each format and pattern once.
class Scalars {
 public:
  using Term = Regular::Term;

  struct Quoting {
    char quote = '"';                   ///< which is escaped, with backslashes and controls; 0 if nothing is
    Term allowed = Regular::kAnything;  ///< the only strings that can be written so

    auto operator<=>(const Quoting&) const = default;
  };

  explicit Scalars(Grammar& grammar) : grammar_(grammar), regular_(grammar) {}

  Grammar& grammar() { return grammar_; }
  Regular& regular() { return regular_; }

  /// As containing() gives it.
  Term pattern(const std::string& source, bool in_any_dialect = false);
  /// The strings that they allow, not yet spelled.
  Term texts(const Schemas& schemas);
  /// These two give what stands between a string's quotes.
  Sequence characters(Term texts, const Quoting& quoting);
  Sequence characters(const Schemas& schemas, const Quoting& quoting);
  /// Tokens that the grammar names never match as bytes. From now on these may stand in a string of any form.
  void allow_in_strings(Sequence tokens) { tokens_ = std::move(tokens); }
  Sequence number(const Schemas& schemas);
  /// Those of their constants that their keywords for strings and numbers allow. They have no branches.
  std::optional<std::vector<Json>> constants(const Schemas& schemas);

 private:
  /// The limit stands apart, since an automaton with it would need a copy of itself for each length.
  struct Texts {
    Term term;
    uint32_t longest;
  };

  Texts plain_texts(const Schemas& schemas);
  Term whole(const Texts& texts) { return regular_.both({texts.term, regular_.of_length(0, texts.longest)}); }
  Term multiples(const Schemas& schemas);
  Term numbers(const Schemas& schemas);
  Sequence escaped(const Ranges& characters, char quote);

  Grammar& grammar_;
  Regular regular_;
  std::optional<Sequence> tokens_;
  std::map<std::pair<Ranges, char>, Sequence> escapes_;
  std::map<std::pair<std::string, bool>, Term> patterns_;
  std::map<Term, bool> is_empty_;
  std::map<std::pair<Term, char>, Sequence> strings_;
  std::map<Quoting, Sequence> free_strings_;
  std::map<std::pair<Term, char>, Regular::Steps> limited_strings_;
  std::map<std::string, Sequence> numbers_;  ///< by the keywords
};

}  // namespace infer::grammar
