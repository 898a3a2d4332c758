#include "sample/grammar/gbnf.h"

#include "sample/grammar/scanner.h"

namespace infer::grammar {
namespace {

class Parser : Scanner {
 public:
  Parser(std::string_view source, const TokenNames& tokens, Grammar& grammar)
      : Scanner(source), source_(source), tokens_(tokens), grammar_(grammar) {}

  Sequence run() {
    try {
      while (skip(true), !at_end()) definition();
    } catch (const Fault& fault) {
      throw Error("in line {} of the grammar, {}", line_at(rest.data()), fault.what);
    }
    for (const auto& [name, entry] : rules_) {
      if (!entry.is_defined)
        throw Error("in line {} of the grammar, the rule {} is not defined", line_at(name.data()), quote(name));
    }
    if (!rules_.contains("root")) throw Error("the grammar has no rule named root");
    return call(rules_.at("root").rule);
  }

 private:
  struct Entry {
    Rule rule;
    bool is_defined = false;
  };

  size_t line_at(const char* place) const { return 1 + std::count(source_.data(), place, '\n'); }

  void skip(bool over_lines) {
    while (take_all_of(over_lines ? " \t\r\n" : " \t"), take("#"))
      rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
  }

  Entry& named_rule() {
    const std::string_view name = take_all_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (name.empty()) throw Fault{str("{} is unexpected", quote(rest.substr(0, utf8::first(rest).length)))};
    const auto found = rules_.find(name);
    return found != rules_.end() ? found->second : rules_[name] = {grammar_.new_rule()};
  }

  void definition() {
    Entry& entry = named_rule();
    if (std::exchange(entry.is_defined, true)) throw Fault{"a rule is defined twice"};
    skip(false);
    expect("::=");
    alternatives(entry.rule, 0);
  }

  void alternatives(Rule rule, size_t depth) {
    if (depth > kDeepestGroup) throw Fault{str("groups nest more than {} deep", kDeepestGroup)};
    do {
      Sequence sequence;
      for (skip(true); !at_end() && !sees_any("|)\r\n"); skip(depth > 0)) {
        Sequence next = item(depth);
        while (const auto repeats = (skip(depth > 0), counts()))
          next = grammar_.repeat(next, repeats->least, repeats->most);
        sequence = std::move(sequence) + next;
      }
      grammar_.add_alternative(rule, sequence);
    } while (take("|"));
  }

  uint32_t escaped() {
    constexpr std::string_view kLetters = "trn\\\"[]-";
    constexpr std::string_view kMeanings = "\t\r\n\\\"[]-";
    if (!take("\\")) return character();
    if (take("x")) return hexadecimal(2);
    if (take("u")) return hexadecimal(4);
    if (take("U")) return hexadecimal(8);
    if (!sees_any(kLetters)) throw Fault{"an escape is unknown"};
    return kMeanings[kLetters.find(static_cast<char>(character()))];
  }

  Ranges token_ids() {
    const auto id = [&] {
      const std::optional<uint32_t> value = number();
      if (!value || *value >= tokens_.count) throw Fault{str("token ids run from 0 to {}", tokens_.count - 1)};
      return *value;
    };
    std::vector<Ranges::Range> ids;
    do {
      const uint32_t first = id();
      ids.emplace_back(first, take("-") ? id() : first);
      if (ids.back().second < first) throw Fault{"a range is out of order"};
    } while (take(","));
    expect("]>");
    return Ranges(std::move(ids));
  }

  Ranges tokens() {
    if (take("<[")) return token_ids();
    const std::string_view name = rest.substr(0, rest.find('>') + 1);
    const std::optional<uint32_t> token = name.starts_with('<') ? tokens_.find(name) : std::nullopt;
    if (!token) throw Fault{str("{} is not one token of this model", quote(name))};
    take(name);
    return {*token, *token};
  }

  Sequence item(size_t depth) {
    if (take("\"")) {
      std::string literal;
      while (!take("\"")) utf8::append(literal, escaped());
      return text(literal);
    }
    if (take("[")) {
      return grammar_.character(bracket([&] {
        const uint32_t code = escaped();
        return Ranges(code, code);
      }));
    }
    if (take(".")) return grammar_.character({0, kLastCharacter});
    if (sees_any("!<")) {
      const bool is_inverse = take("!");
      return grammar_.token(tokens(), is_inverse);
    }
    if (!take("(")) return call(named_rule().rule);
    const Rule group = grammar_.new_rule();
    alternatives(group, depth + 1);
    expect(")");
    return call(group);
  }

  std::string_view source_;
  const TokenNames& tokens_;
  Grammar& grammar_;
  std::map<std::string_view, Entry> rules_;  ///< each name lies where it was first seen
};

}  // namespace

Sequence add_gbnf(std::string_view source, const TokenNames& tokens, Grammar& grammar) {
  return Parser(source, tokens, grammar).run();
}

}  // namespace infer::grammar
