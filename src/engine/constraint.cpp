#include "engine/constraint.h"

namespace infer {

Constraint CompiledConstraint::of(const Model& model, Start start) {
  return Constraint(std::make_shared<CompiledConstraint>(CompiledConstraint{internals(model), std::move(start)}));
}

std::shared_ptr<const grammar::TokenTrie> trie_of(const LoadedModel& model) {
  std::call_once(model.has_trie, [&] {
    const Tokenizer& tokenizer = model.tokenizer;
    std::vector<std::string_view> pieces(tokenizer.size());
    std::vector<grammar::Ranges::Range> ends;
    for (Token token = 0; token < std::ssize(pieces); ++token) {
      if (tokenizer.ends_generation(token)) ends.emplace_back(token, token);
      if (!tokenizer.ends_generation(token) && !tokenizer.is_control(token)) pieces[token] = tokenizer.piece(token);
    }
    model.trie = std::make_shared<grammar::TokenTrie>(std::move(pieces), grammar::Ranges(std::move(ends)));
  });
  return model.trie;
}

ForcedTokens take_forced_tokens(grammar::Matcher& matcher, const Tokenizer& tokenizer, size_t most) {
  const std::string forced = matcher.forced_text();
  if (forced.empty()) return {};
  std::vector<Token> taken;
  std::string_view rest = forced;
  std::vector<Token> tokens = tokenizer.encode_continuation(forced);
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.piece(token);
    if (taken.size() == most || piece.empty() || !rest.starts_with(piece) || matcher.can_overshoot(rest) ||
        !matcher.allows(token))
      break;
    matcher.advance(taken.emplace_back(token));
    rest.remove_prefix(piece.size());
  }
  tokens.erase(tokens.begin(), tokens.begin() + std::ssize(taken));
  return {std::move(taken), std::move(tokens)};
}

}  // namespace infer
