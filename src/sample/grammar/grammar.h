// A context-free grammar over bytes and whole tokens, and the means to build one.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sample/grammar/ranges.h"

namespace infer::grammar {

constexpr uint32_t kUnbounded = UINT32_MAX;

using Rule = uint32_t;

struct Symbol {
  enum class Kind : uint8_t { end, byte, token, call, step };

  Kind kind;
  uint32_t index = 0;  ///< of a token's set, or the rule of a call or a step. A byte has 1 if it is marked
  /// The range of a byte, or how often a call is repeated.
  uint32_t least = 1;
  uint32_t most = 1;
};

using Sequence = std::vector<Symbol>;

Sequence operator+(Sequence first, const Sequence& second);
Sequence text(std::string_view bytes);
inline Sequence byte_from(uint8_t least, uint8_t most) { return {{Symbol::Kind::byte, 0, least, most}}; }
inline Sequence call(Rule rule) { return {{Symbol::Kind::call, rule}}; }

/// JSON's punctuation where nothing may repeat, which no context-free grammar can say. A marked opening bracket asks
/// for the names or items in it to be watched, and a marked colon, comma or closing bracket follows only a new one.
inline Sequence marked(uint8_t byte) { return {{Symbol::Kind::byte, 1, byte, byte}}; }
inline bool is_marked(const Symbol& symbol) { return symbol.kind == Symbol::Kind::byte && symbol.index != 0; }

/// Steps follow a finite automaton for at most so many moves, without a copy of it for each count. They match no empty
/// text. A step ends its alternative, and each alternative of its rule is either bytes, or a call and a step.
inline Sequence first_step(Rule state, uint32_t most_moves) { return {{Symbol::Kind::step, state, 0, most_moves}}; }
/// `moves_needed` is the fewest that lead from the state to an end.
inline Sequence next_step(Rule state, uint32_t moves_needed) {
  return {{Symbol::Kind::step, state, moves_needed, kUnbounded}};
}

/// A limit on the whole grammar is passed, so no part of it can be blamed.
struct TooLarge : Error {
  using Error::Error;
};

class Grammar {
 public:
  static constexpr size_t kMostSymbols = 2'000'000;

  struct RuleInfo {
    std::vector<uint32_t> starts;  ///< of its alternatives, among the symbols. With none, nothing matches it
    bool may_be_empty = false;
    uint32_t rank = 0;  ///< less than that of each rule that it can start with
  };

  /// Counts the work of building it, in steps of a few nanoseconds. Throws TooLarge past a limit.
  void spend(size_t steps);

  Rule new_rule();
  void add_alternative(Rule rule, const Sequence& alternative);
  Rule rule_of(const std::vector<Sequence>& alternatives);

  Sequence choice(const std::vector<Sequence>& alternatives) { return call(rule_of(alternatives)); }
  Sequence repeat(const Sequence& item, uint32_t least, uint32_t most = kUnbounded);
  Sequence optional(const Sequence& item) { return choice({Sequence(), item}); }
  /// In UTF-8.
  Sequence character(const Ranges& characters);
  /// One of these tokens, or with `is_inverse` any other. The named ones then never match as bytes.
  Sequence token(const Ranges& named, bool is_inverse = false);

  /// Drops the alternatives that cannot be completed, and fills in the rules. Throws an Error for left recursion.
  void finish();

  /// Each alternative is followed by an `end`, and one stands first.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const RuleInfo& rule(Rule rule) const { return rules_[rule]; }
  bool matches(const Symbol& symbol, uint32_t token) const;
  const Ranges& named_tokens() const { return named_; }
  bool has_marks() const { return has_marks_; }

 private:
  struct TokenSet {
    Ranges named;
    bool is_inverse;
  };

  void add_encodings(Rule rule, uint32_t first, uint32_t last);
  std::vector<bool> rules_that_complete(bool with_terminals) const;
  void rank_rules();

  std::vector<Symbol> symbols_ = {{Symbol::Kind::end}};
  std::vector<RuleInfo> rules_;
  std::vector<TokenSet> token_sets_;
  Ranges named_;
  bool has_marks_ = false;
  size_t steps_ = 0;
  std::map<Ranges, Rule> characters_;
};

}  // namespace infer::grammar
