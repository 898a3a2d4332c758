// A dialect's markers, and the free text between them, as parts of a grammar.
#pragma once

#include "chat/syntax.h"
#include "sample/schema/scalars.h"

namespace infer::chat {

class MarkerRules {
 public:
  using Sequence = grammar::Sequence;

  /// The first two must outlive it. Beside an answer with a format, blanks must be exact: otherwise a model that wants
  /// one where its answer can have none would be led into a call.
  MarkerRules(const Syntax& syntax, grammar::Grammar& rules, bool has_exact_blanks);

  grammar::Scalars& scalars() { return scalars_; }

  /// Without the blanks around it. `filling` goes into the holes for a name or a key.
  Sequence marker(const Pattern& pattern, const Sequence& filling = {});
  /// With them.
  Sequence spaced(const Pattern& pattern, const Sequence& filling = {});
  /// Any of the patterns, with `spaced`.
  Sequence any_of(const Syntax::Patterns& patterns);
  /// The usual blanks, or any two at most.
  Sequence blank(const std::string& usual = "");

  /// Any text in which none of `ends` begins, and which does not start with one of `not_first`. It may have a marker's
  /// token as a quote, unless that is a control token.
  Sequence free_text(const std::vector<const Pattern*>& ends, const std::vector<const Pattern*>& not_first = {});
  /// Any control token that is no marker. It shows nothing, and may be one that the request stops at.
  const Sequence& other_control() const { return other_control_; }

 private:
  Sequence quotable_tokens(const std::vector<const Pattern*>& ends);
  Sequence tokens(std::vector<grammar::Ranges::Range> ranges);
  grammar::Regular::Term beginning_of(const Pattern& pattern);

  const Syntax& syntax_;
  grammar::Grammar& grammar_;
  bool has_exact_blanks_;
  grammar::Scalars scalars_;
  std::map<std::string, Sequence> blanks_;
  Sequence id_, index_, other_control_;
};

}  // namespace infer::chat
