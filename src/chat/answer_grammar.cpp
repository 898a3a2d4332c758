#include "chat/answer_grammar.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/call_rules.h"
#include "sample/grammar/gbnf.h"
#include "sample/schema/patterns.h"

namespace infer::chat {
namespace {

using grammar::Sequence;
using FormatKind = AnswerFormat::Kind;

std::vector<const Pattern*> pointers_to(const Syntax::Patterns& patterns) {
  std::vector<const Pattern*> all;
  for (const Pattern& pattern : patterns) all.push_back(&pattern);
  return all;
}

class AnswerBuilder {
 public:
  /// `unenforced` gives the cause for each function that takes any arguments.
  AnswerBuilder(const AnswerRules& rules, const Syntax& syntax, const CallRules::Causes& unenforced)
      : rules_(rules),
        syntax_(syntax),
        markers_(syntax, grammar, !is_free()),
        calls_(rules, syntax, markers_, unenforced) {
    const grammar::Rule own = grammar.rule_of({formatted_text()});
    // With a grammar or a regex, the request has said all that may be written, unless it asks for more.
    const bool offers_calls = is_free() || rules.format.kind == FormatKind::json_schema || rules.needs_call ||
                              std::ranges::any_of(rules.functions, &AnswerRules::Function::is_strict);
    // Blanks that are free before another call must be so before the end too.
    const Sequence blanks = grammar.repeat(grammar.character(grammar::Ranges::of_pairs("\n\n  ")), 0, 2);
    const Sequence ending =
        blanks + grammar.choice({{}, markers_.other_control(), markers_.any_of(syntax.text_close) + blanks});
    if (offers_calls && !rules.functions.empty()) {
      later_calls_ = grammar.choice({calls_.opened_by(syntax.first) + ending});
      // A format allows no blanks of its own, but where a marker opens each text, a call's header may start with one.
      const bool keeps_blanks = syntax.dialect.needs_text_open && !is_free();
      any_calls_ = grammar.choice({later_calls_, calls_.opened_by(syntax.leading, keeps_blanks) + ending});
    }
    add_roots(grammar::call(own));
    grammar.finish();
    if (!grammar.rule(own).starts.empty()) return;
    if (rules.format.kind == FormatKind::json_schema) throw Error("no text can match the schema{}", kOrUnsupported);
    throw Error("no text can match the {}", rules.format.kind == FormatKind::grammar ? "grammar" : "regex");
  }

  const CallRules& calls() const { return calls_; }

  grammar::Grammar grammar;
  AnswerGrammar::Roots roots{};

 private:
  bool is_free() const { return rules_.format.kind == FormatKind::free; }

  Sequence formatted_text() {
    const auto& [kind, source] = rules_.format;
    if (source.size() > kLongestConstraint) {
      throw Error("the {} is longer than {} bytes",
                  kind == FormatKind::grammar ? "grammar"
                  : kind == FormatKind::regex ? "regex"
                                              : "schema",
                  kLongestConstraint);
    }
    if (kind == FormatKind::json_schema) {
      Json schema = parse_json(source, "the schema");
      if (schema == Json::object()) schema["type"] = "object";  // as in llama.cpp
      return grammar::add_schema(schema, markers_.scalars());
    }
    if (kind == FormatKind::regex) {
      grammar::Regular regular(grammar);
      grammar::containing(source, regular);  // alone first, so that it cannot close the group below
      return regular.add(grammar::containing("^(?:" + source + ")$", regular),
                         [&](const grammar::Ranges& characters) { return grammar.character(characters); });
    }
    if (kind == FormatKind::free) return {};
    const auto token_of = [&](std::string_view name) -> std::optional<uint32_t> {
      return syntax_.tokenizer.single_token(name);
    };
    return grammar::add_gbnf(source, {syntax_.tokenizer.size(), token_of}, grammar);
  }

  /// With all that may follow it. `opens_section` says that calls may stand in its place.
  Sequence free_text(bool opens_section) {
    std::vector<const Pattern*> ends = pointers_to(syntax_.first);
    for (const Pattern& close : syntax_.text_close) {
      if (close.first_token()) ends.push_back(&close);
    }
    const grammar::Rule whole = grammar.new_rule();
    std::vector<Sequence> later = {{}, markers_.blank(), markers_.blank() + any_calls_};
    if (syntax_.dialect.repeats_sections) later.push_back(markers_.any_of(syntax_.text_open) + grammar::call(whole));
    const Sequence closed = markers_.any_of(syntax_.text_close) + grammar.choice(later);
    grammar.add_alternative(
        whole, markers_.free_text(ends, opens_section ? pointers_to(syntax_.leading) : std::vector<const Pattern*>()) +
                   grammar.choice({{}, later_calls_, closed}));
    return grammar::call(whole);
  }

  /// The parser leaves a formatted text's blanks alone, so the blanks after a marker before it are exact.
  Sequence before_answer(const Pattern& marker) {
    return is_free() ? markers_.spaced(marker)
                     : grammar.optional(grammar::text(marker.leading)) + markers_.marker(marker) +
                           grammar::text(marker.trailing);
  }

  void add_roots(const Sequence& own) {
    std::vector<Sequence> token_closings = {{}};
    for (const Pattern& close : syntax_.text_close) {
      if (close.first_token()) token_closings.push_back(markers_.marker(close));
    }
    const Sequence nothing = grammar.choice({});
    const Sequence text = rules_.needs_call ? nothing
                          : is_free()       ? free_text(false)
                                            : own + grammar.choice(token_closings);
    roots.text = grammar.rule_of({text, later_calls_, rules_.needs_call ? any_calls_ : nothing});

    std::vector<Sequence> answers = {any_calls_};
    if (is_free()) answers.push_back(markers_.blank() + any_calls_);
    if (!syntax_.dialect.needs_text_open) answers.push_back(is_free() && !rules_.needs_call ? free_text(true) : text);
    // Where blanks may come before a call, they must not leave the model with nothing but a call.
    const Sequence gap = is_free() && !rules_.needs_call ? markers_.blank() : Sequence();
    for (const Pattern& open : syntax_.text_open) {
      if (is_free() || syntax_.dialect.needs_text_open) answers.push_back(gap + before_answer(open) + text);
    }
    roots.answer = grammar.rule_of(answers);

    std::vector<Sequence> messages = {grammar::call(roots.answer)};
    for (size_t tags = 0; tags < syntax_.thinking_open.size(); ++tags) {
      roots.thinking.push_back(thinking(syntax_.thinking_close[tags]));
      if ((is_free() && !rules_.needs_call) || !syntax_.dialect.thinking[tags].is_assumed)
        messages.push_back(markers_.spaced(syntax_.thinking_open[tags]) + grammar::call(roots.thinking.back()));
    }
    roots.message = grammar.rule_of(messages);
  }

  grammar::Rule thinking(const Pattern& close) {
    std::vector<const Pattern*> ends = {&close};
    std::vector<Sequence> later = {before_answer(close) + grammar::call(roots.answer)};
    if (is_free() && !rules_.needs_call) later.emplace_back();
    if (syntax_.dialect.calls_end_thinking) {
      for (const Pattern& first : syntax_.first) ends.push_back(&first);
      later.push_back(later_calls_);
    }
    return grammar.rule_of({markers_.free_text(ends) + grammar.choice(later)});
  }

  const AnswerRules& rules_;
  const Syntax& syntax_;
  MarkerRules markers_;
  Sequence later_calls_ = grammar.choice({});  ///< after a text
  Sequence any_calls_ = later_calls_;
  CallRules calls_;
};

}  // namespace

AnswerGrammar::AnswerGrammar(const AnswerRules& rules, const Syntax& syntax,
                             std::shared_ptr<const grammar::TokenTrie> trie) {
  // A schema that fails as a whole shows only in the finished grammar, which is then made again without it.
  CallRules::Causes unenforced;
  std::optional<AnswerBuilder> builder;
  const auto build = [&] {
    const size_t known = unenforced.size();
    try {
      builder.emplace(rules, syntax, unenforced).calls().add_unmatched(unenforced);
    } catch (const Error& error) {
      // Each attempt may take a second, so only the first few go without just the function that failed.
      constexpr size_t kMostAlone = 2;
      const auto* named = known < kMostAlone ? dynamic_cast<const FunctionError*>(&error) : nullptr;
      const auto is_named = [&](const AnswerRules::Function& each) {
        return named != nullptr && each.name == named->function && !each.is_strict && !unenforced.contains(each.name);
      };
      const bool is_alone = std::ranges::any_of(rules.functions, is_named);
      for (const AnswerRules::Function& function : rules.functions) {
        if (is_alone ? is_named(function) : !function.is_strict) unenforced.emplace(function.name, error.what());
      }
      if (unenforced.size() == known) throw;
    }
    return unenforced.size() == known;
  };
  while (!build()) continue;
  warnings = builder->calls().warnings();
  functions = builder->calls().functions();
  roots = builder->roots;
  language = std::make_shared<grammar::Language>(std::move(builder->grammar), std::move(trie));
}

grammar::Matcher AnswerGrammar::matcher(Opening opening) const {
  switch (opening.place) {
    case Opening::Place::thinking: return {language, roots.thinking[opening.tags]};
    case Opening::Place::answer: return {language, roots.answer};
    case Opening::Place::text: return {language, roots.text};
    default: return {language, roots.message};
  }
}

}  // namespace infer::chat
