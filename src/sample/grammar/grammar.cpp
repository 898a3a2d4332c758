#include "sample/grammar/grammar.h"

#include <string>

#include "base/error.h"
#include "base/utf8.h"

namespace infer::grammar {
namespace {

bool is_needed_call(const Symbol& symbol) { return symbol.kind == Symbol::Kind::call && symbol.least > 0; }

}  // namespace

Sequence operator+(Sequence first, const Sequence& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Sequence text(std::string_view bytes) {
  Sequence sequence;
  for (const unsigned char each : bytes) sequence.push_back({Symbol::Kind::byte, 0, each, each});
  return sequence;
}

void Grammar::spend(size_t steps) {
  constexpr size_t kMostSteps = 100'000'000;
  if ((steps_ += steps) > kMostSteps)
    throw TooLarge(
        "the schema or grammar is too large to compile; simplify its patterns, lengths, multipleOf or branches");
}

Rule Grammar::new_rule() {
  rules_.emplace_back();
  return static_cast<Rule>(rules_.size() - 1);
}

void Grammar::add_alternative(Rule rule, const Sequence& alternative) {
  if (rules_.size() + symbols_.size() + alternative.size() > kMostSymbols)
    throw TooLarge("the grammar is too large: it needs more than {} symbols", kMostSymbols);
  rules_[rule].starts.push_back(symbols_.size());
  symbols_.insert(symbols_.end(), alternative.begin(), alternative.end());
  symbols_.push_back({Symbol::Kind::end});
}

Rule Grammar::rule_of(const std::vector<Sequence>& alternatives) {
  const Rule rule = new_rule();
  for (const Sequence& alternative : alternatives) add_alternative(rule, alternative);
  return rule;
}

Sequence Grammar::repeat(const Sequence& item, uint32_t least, uint32_t most) {
  if (least > most) return choice({});
  if (most == 0) return {};
  return {{Symbol::Kind::call, rule_of({item}), least, most}};
}

/// Splits the range until its encodings have one length, and each of their bytes runs over a range of its own.
void Grammar::add_encodings(Rule rule, uint32_t first, uint32_t last) {
  const auto split_after = [&](uint32_t middle) {
    add_encodings(rule, first, middle);
    add_encodings(rule, middle + 1, last);
  };
  for (const uint32_t longest : {0x7f, 0x7ff, 0xffff}) {
    if (first <= longest && longest < last) return split_after(longest);
  }
  for (const uint32_t low : {0x3f, 0xfff, 0x3ffff}) {
    if (last <= 0x7f || (first | low) == (last | low)) break;
    if ((first & low) != 0) return split_after(first | low);
    if ((last & low) != low) return split_after((last & ~low) - 1);
  }
  std::string least;
  std::string most;
  utf8::append(least, first);
  utf8::append(most, last);
  Sequence bytes = text(least);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i].most = static_cast<uint8_t>(most[i]);
  add_alternative(rule, bytes);
}

Sequence Grammar::character(const Ranges& characters) {
  const auto [entry, is_new] = characters_.try_emplace(characters);
  if (is_new) {
    entry->second = new_rule();
    const Ranges encodable = characters.without({0xd800, 0xdfff});
    for (const auto& [first, last] : encodable.list()) add_encodings(entry->second, first, last);
  }
  return call(entry->second);
}

Sequence Grammar::token(const Ranges& named, bool is_inverse) {
  spend(10 * named_.list().size());
  named_ = named_.with(named);
  token_sets_.push_back({named, is_inverse});
  return {{Symbol::Kind::token, static_cast<uint32_t>(token_sets_.size() - 1)}};
}

bool Grammar::matches(const Symbol& symbol, uint32_t token) const {
  return symbol.kind == Symbol::Kind::token &&
         token_sets_[symbol.index].named.has(token) != token_sets_[symbol.index].is_inverse;
}

/// Each alternative waits for the rules that it needs, so this takes one pass.
std::vector<bool> Grammar::rules_that_complete(bool with_terminals) const {
  struct Waiting {
    Rule rule;
    size_t missing = 0;
  };
  std::vector<Waiting> alternatives;
  std::vector<std::vector<uint32_t>> users(rules_.size());
  std::vector<Rule> ready;
  for (Rule rule = 0; rule < rules_.size(); ++rule) {
    for (const uint32_t start : rules_[rule].starts) {
      size_t missing = 0;
      for (const Symbol* symbol = &symbols_[start]; symbol->kind != Symbol::Kind::end; ++symbol) {
        if (is_needed_call(*symbol)) users[symbol->index].push_back(alternatives.size());
        missing += is_needed_call(*symbol) || (symbol->kind != Symbol::Kind::call && !with_terminals) ? 1 : 0;
      }
      alternatives.push_back({rule, missing});
      if (missing == 0) ready.push_back(rule);
    }
  }
  std::vector<bool> completes(rules_.size());
  for (size_t next = 0; next < ready.size(); ++next) {
    if (completes[ready[next]]) continue;
    completes[ready[next]] = true;
    for (const uint32_t user : users[ready[next]]) {
      if (--alternatives[user].missing == 0) ready.push_back(alternatives[user].rule);
    }
  }
  return completes;
}

void Grammar::rank_rules() {
  const auto for_each_opener = [&](Rule rule, const auto& take) {
    for (const uint32_t start : rules_[rule].starts) {
      for (const Symbol* symbol = &symbols_[start]; symbol->kind == Symbol::Kind::call; ++symbol) {
        take(symbol->index);
        if (symbol->least > 0 && !rules_[symbol->index].may_be_empty) break;
      }
    }
  };
  std::vector<uint32_t> callers(rules_.size());
  for (Rule rule = 0; rule < rules_.size(); ++rule) for_each_opener(rule, [&](Rule opener) { ++callers[opener]; });
  std::vector<Rule> order;
  for (Rule rule = 0; rule < rules_.size(); ++rule) {
    if (callers[rule] == 0) order.push_back(rule);
  }
  for (uint32_t rank = 0; rank < order.size(); ++rank) {
    rules_[order[rank]].rank = rank;
    for_each_opener(order[rank], [&](Rule opener) {
      if (--callers[opener] == 0) order.push_back(opener);
    });
  }
  if (order.size() < rules_.size())
    throw Error("a rule or a $ref can start with itself; put the recursion after some text, or use a repetition");
}

void Grammar::finish() {
  const std::vector<bool> completes = rules_that_complete(true);
  const std::vector<bool> may_be_empty = rules_that_complete(false);
  for (Rule rule = 0; rule < rules_.size(); ++rule) {
    rules_[rule].may_be_empty = may_be_empty[rule];
    std::erase_if(rules_[rule].starts, [&](uint32_t at) {
      while (symbols_[at].kind != Symbol::Kind::end && (!is_needed_call(symbols_[at]) || completes[symbols_[at].index]))
        ++at;
      return symbols_[at].kind != Symbol::Kind::end;
    });
  }
  rank_rules();
  has_marks_ = std::ranges::any_of(symbols_, is_marked);
}

}  // namespace infer::grammar
