// The grammar of a whole answer: free thinking, a text in its format, and calls that keep to their schemas.
#pragma once

#include "chat/parser.h"
#include "sample/grammar/matcher.h"

namespace infer::chat {

/// The most bytes of a grammar, a schema or a regular expression.
constexpr size_t kLongestConstraint = 1 << 20;

struct AnswerRules {
  struct Function {
    std::string name;
    std::string parameters;
    bool is_strict;

    bool operator==(const Function&) const = default;
  };

  AnswerFormat format;
  std::vector<Function> functions;  ///< that may be called
  bool needs_call = false;
  bool allows_several_calls = true;

  bool operator==(const AnswerRules&) const = default;
};

/// Any threads may share it.
struct AnswerGrammar {
  /// Throws if the format is bad, or if no function can be called.
  AnswerGrammar(const AnswerRules& rules, const Syntax& syntax, std::shared_ptr<const grammar::TokenTrie> trie);

  grammar::Matcher matcher(Opening opening) const;

  std::shared_ptr<grammar::Language> language;
  struct Roots {
    grammar::Rule message, answer, text;
    std::vector<grammar::Rule> thinking;
  } roots;
  Functions functions;
  std::vector<std::string> warnings;  ///< for each function whose schema is not enforced as a whole
};

}  // namespace infer::chat
