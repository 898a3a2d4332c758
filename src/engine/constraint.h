// A constraint as the engine sees it: a grammar that some tokens match.
#pragma once

#include "engine/loaded_model.h"
#include "infer/engine.h"
#include "sample/grammar/matcher.h"

namespace infer {

struct CompiledConstraint {
  /// Where in its grammar a request's answer starts.
  using Start = std::function<grammar::Matcher(const Request&)>;

  static Constraint of(const Model& model, Start start);
  static const CompiledConstraint& in(const Constraint& constraint) { return *constraint.compiled_; }

  std::shared_ptr<const LoadedModel> model;
  Start matcher_for;
};

/// It is made once, for the model's first constraint.
std::shared_ptr<const grammar::TokenTrie> trie_of(const LoadedModel& model);

/// The text that must come next, as the tokenizer would cut it.
struct ForcedTokens {
  std::vector<Token> taken;    ///< the matcher has gone past these
  std::vector<Token> untaken;  ///< from the first that could be the start of a longer one
};

ForcedTokens take_forced_tokens(grammar::Matcher& matcher, const Tokenizer& tokenizer, size_t most);

}  // namespace infer
