// The grammar of a message's calls: declared names, and arguments that keep to their schemas, in the dialect's syntax.
#pragma once

#include "base/error.h"
#include "chat/answer_grammar.h"
#include "chat/marker_rules.h"

namespace infer::chat {

/// A schema's grammar may have only some of its values.
constexpr std::string_view kOrUnsupported = ", or only in a way that is not supported";

/// One function's schema cannot be compiled, or was being compiled when all of them together grew too large.
struct FunctionError : Error {
  FunctionError(const std::string& name, const Error& cause)
      : Error("in the function {}, {}", quote(name), cause.what()), function(name) {}

  std::string function;
};

class CallRules {
 public:
  /// By a function's name, why its schema is not enforced at all.
  using Causes = std::map<std::string, std::string>;

  /// The first three must outlive it.
  CallRules(const AnswerRules& rules, const Syntax& syntax, MarkerRules& markers, const Causes& unenforced);

  /// All calls, where the first starts with one of these, by default without the blanks before that.
  grammar::Sequence opened_by(const Syntax::Patterns& heads, bool keeps_blanks = false);

  // These need the grammar to be finished.

  /// Adds the functions that are not strict, and whose schemas no arguments can match.
  void add_unmatched(Causes& unenforced) const;
  /// Throws if no function can be called.
  std::vector<std::string> warnings() const;
  Functions functions() const;

 private:
  struct Compiled {
    const AnswerRules::Function* function;
    grammar::Rule rule;
    grammar::ArgumentTypes types;
    std::string problem;
  };

  grammar::Regular::Term end_of_strings(const std::string& tag);
  grammar::Notation notation();
  grammar::Notation::Pairs pairs();
  grammar::Sequence one_call(const Syntax::Patterns& heads);
  bool is_callable(const Compiled& compiled) const { return !grammar_.rule(compiled.rule).starts.empty(); }

  const Syntax& syntax_;
  MarkerRules& markers_;
  grammar::Grammar& grammar_;
  std::vector<Compiled> compiled_;
  grammar::Sequence rest_;  ///< after the first call's arguments
};

}  // namespace infer::chat
