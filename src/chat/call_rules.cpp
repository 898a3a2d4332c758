#include "chat/call_rules.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"

namespace infer::chat {
namespace {

constexpr std::string_view kAnyArguments = "{}";

Json arguments_schema(const std::string& parameters) {
  if (parameters.size() > kLongestConstraint) throw Error("the schema is longer than {} bytes", kLongestConstraint);
  Json schema = parameters.empty() ? Json() : parse_json(parameters, "the schema");
  if (!schema.is_object()) schema = {{"properties", Json::object()}};
  schema["type"] = "object";
  return schema;
}

}  // namespace

CallRules::CallRules(const AnswerRules& rules, const Syntax& syntax, MarkerRules& markers, const Causes& unenforced)
    : syntax_(syntax), markers_(markers), grammar_(markers.scalars().grammar()) {
  if (rules.functions.empty()) return;
  const grammar::Notation usual = notation();
  for (const AnswerRules::Function& function : rules.functions) {
    const auto cause = unenforced.find(function.name);
    const std::string parameters =
        cause == unenforced.end() || function.is_strict ? function.parameters : std::string(kAnyArguments);
    try {
      grammar::Arguments arguments =
          grammar::add_arguments(arguments_schema(parameters), markers.scalars(), usual, function.is_strict);
      compiled_.push_back({&function, grammar_.rule_of({arguments.spelled}), std::move(arguments.types),
                           cause == unenforced.end() ? arguments.problem : cause->second});
    } catch (const Error& error) {
      throw FunctionError(function.name, error);
    }
  }
  const grammar::Sequence gap = syntax.before_value.empty() ? grammar::Sequence() : markers.blank();
  rest_ = grammar_.choice(
      {grammar_.repeat(gap + one_call(syntax.next), 0, rules.allows_several_calls ? grammar::kUnbounded : 0) + gap +
       markers.any_of(syntax.last)});
}

grammar::Notation::Pairs CallRules::pairs() {
  const Dialect::Pairs& described = *syntax_.dialect.calls->pairs;
  const auto pair = [this, is_raw = described.has_raw_strings](const grammar::Sequence& key,
                                                               const grammar::Sequence& value, bool is_string) {
    const Pattern& open = syntax_.before_value[is_string ? 0 : 1];
    const Pattern& close = syntax_.after_value[is_string ? 0 : 1];
    // Blanks beside a value would be a part of it. A raw string brings the ones that follow it.
    return markers_.blank(open.leading) + markers_.marker(open, key) + grammar::text(open.trailing) + value +
           (is_raw && is_string ? grammar::Sequence() : grammar_.optional(grammar::text(close.leading))) +
           markers_.marker(close, key);
  };
  return {pair, syntax_.separator.empty() ? grammar::Sequence() : markers_.spaced(syntax_.separator[0]),
          described.has_raw_strings, syntax_.after_value[0].leading};
}

grammar::Regular::Term CallRules::end_of_strings(const std::string& tag) {
  grammar::Regular& regular = markers_.scalars().regular();
  std::vector<grammar::Regular::Term> later;
  later.reserve(syntax_.after_closing_tag.size());
  for (const std::string& text : syntax_.after_closing_tag) later.push_back(regular.literal(text));
  if (later.empty()) return regular.literal(tag);
  const grammar::Regular::Term blanks = regular.repeat(regular.one_of(grammar::Ranges::of_pairs("\t\n\r\r  ")), 0);
  return regular.then(regular.literal(tag), regular.then(blanks, regular.either(later)));
}

grammar::Notation CallRules::notation() {
  const Dialect::Calls& calls = *syntax_.dialect.calls;
  grammar::Notation notation{.kind = calls.notation, .is_loose = true};
  if (calls.pairs) notation.pairs = pairs();
  const Pattern* end = !syntax_.quote.empty()                        ? syntax_.quote.data()
                       : calls.pairs && calls.pairs->has_raw_strings ? syntax_.after_value.data()
                                                                     : nullptr;
  if (end != nullptr && !end->first_token()) notation.end_of_strings = end_of_strings(end->pieces[0].text);
  if (!syntax_.quote.empty()) notation.quote = markers_.marker(syntax_.quote[0]);
  return notation;
}

grammar::Sequence CallRules::one_call(const Syntax::Patterns& heads) {
  std::vector<grammar::Sequence> all;
  for (const Pattern& head : heads) {
    // What comes before the name is shared, which keeps the grammar and its states small.
    Pattern common = head;
    Pattern own = head;
    const auto name =
        std::ranges::find(head.pieces, Pattern::Piece::Kind::name, &Pattern::Piece::kind) - head.pieces.begin();
    common.pieces.resize(name);
    own.pieces.erase(own.pieces.begin(), own.pieces.begin() + name);
    common.trailing = own.leading = "";
    std::vector<grammar::Sequence> named;
    named.reserve(compiled_.size());
    for (const Compiled& each : compiled_)
      named.push_back(markers_.spaced(own, grammar::text(each.function->name)) + grammar::call(each.rule));
    all.push_back(markers_.spaced(common) + grammar_.choice(named));
  }
  return grammar_.choice(all);
}

grammar::Sequence CallRules::opened_by(const Syntax::Patterns& heads, bool keeps_blanks) {
  if (keeps_blanks) return one_call(heads) + rest_;
  Syntax::Patterns bare = heads;
  for (Pattern& head : bare) head.leading.clear();  // which belongs to the text before it
  return one_call(bare) + rest_;
}

void CallRules::add_unmatched(Causes& unenforced) const {
  for (const Compiled& each : compiled_) {
    if (!each.function->is_strict && !is_callable(each))
      unenforced.emplace(each.function->name, str("no arguments can match its schema{}", kOrUnsupported));
  }
}

std::vector<std::string> CallRules::warnings() const {
  std::vector<std::string> all;
  for (const Compiled& each : compiled_) {
    const std::string name = quote(each.function->name);
    if (!is_callable(each)) {
      all.push_back(
          str("the function {} cannot be called: {}", name,
              each.problem.empty() ? str("no arguments can match its schema{}", kOrUnsupported) : each.problem));
    } else if (!each.problem.empty()) {
      all.push_back(each.function->is_strict
                        ? str("a part of the function {} is left out: {}", name, each.problem)
                        : str("the function {} is not held to all of its schema: {}", name, each.problem));
    }
  }
  if (!all.empty() && std::ranges::none_of(compiled_, [&](const Compiled& each) { return is_callable(each); }))
    throw Error("{}", all[0]);
  return all;
}

Functions CallRules::functions() const {
  Functions all;
  for (const Compiled& each : compiled_) {
    all.names.push_back(each.function->name);
    all.types.emplace(each.function->name, each.types);
  }
  std::ranges::stable_sort(all.names, std::greater(), &std::string::size);
  return all;
}

}  // namespace infer::chat
