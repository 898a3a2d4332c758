#include "sample/schema/notation.h"

#include <nlohmann/json.hpp>

namespace infer::grammar {
namespace {

Sequence punctuation(char byte, bool is_marked) { return is_marked ? marked(byte) : text({&byte, 1}); }

}  // namespace

Speller::Speller(Scalars& scalars, const Notation& notation) : scalars_(scalars), notation_(notation) {
  constexpr uint32_t kDeepestIndent = 32;
  Grammar& grammar = scalars.grammar();
  if (notation.is_loose)
    gap_ = grammar.choice({{}, text(" "), text("\n") + grammar.repeat(text(" "), 0, kDeepestIndent)});
  if (notation.end_of_strings != Regular::kNothing)
    unescaped_.allowed = scalars.regular().without(notation.end_of_strings);
}

Sequence Speller::opening(char bracket, bool is_marked) const { return punctuation(bracket, is_marked) + gap_; }

// After a gap, a repeated item could be neither finished nor made to differ.
Sequence Speller::closing(char bracket, bool is_marked) const {
  return is_marked ? marked(bracket) : gap_ + text({&bracket, 1});
}

Sequence Speller::comma(bool is_marked) const {
  return punctuation(',', is_marked) + (notation_.is_loose ? gap_ : text(" "));
}

Sequence Speller::colon(bool is_marked) const {
  return punctuation(':', is_marked) + (notation_.is_loose ? scalars_.grammar().optional(text(" ")) : text(" "));
}

Sequence Speller::word(const Json& value) const {
  Sequence json = text(dump_json(value));
  if (notation_.kind == Notation::Kind::json) return json;
  return scalars_.grammar().choice({json, text(value.is_null() ? "None" : value == true ? "True" : "False")});
}

Sequence Speller::quoted(const auto& texts) const {
  if (notation_.kind == Notation::Kind::bare)
    return notation_.quote + scalars_.characters(texts, unescaped_) + notation_.quote;
  const auto between = [&](char quote) {
    return text({&quote, 1}) + scalars_.characters(texts, {.quote = quote}) + text({&quote, 1});
  };
  return notation_.kind == Notation::Kind::json ? between('"')
                                                : scalars_.grammar().choice({between('"'), between('\'')});
}

Sequence Speller::string(const Schemas& schemas) const { return quoted(schemas); }

Sequence Speller::string(const std::string& constant) const {
  if (notation_.kind == Notation::Kind::json) return text(dump_json(constant));
  return quoted(scalars_.regular().literal(constant));
}

Sequence Speller::raw_string(const Schemas& schemas) const {
  const Sequence padding = text(notation_.pairs->padding);
  if (const auto constants = scalars_.constants(schemas)) {
    std::vector<Sequence> all;
    for (const Json& each : *constants) {
      if (each.is_string() && scalars_.regular().matches(unescaped_.allowed, each.get<std::string>()))
        all.push_back(text(each.get<std::string>()));
    }
    return scalars_.grammar().choice(all) + padding;
  }
  // If the padding were needed after any text, a closing tag that came without it would be taken for more text.
  return scalars_.characters(schemas, unescaped_) + (schemas.describes(kString) ? padding : Sequence());
}

Sequence Speller::key(const std::string& name, bool is_bare) const {
  return is_bare || notation_.kind == Notation::Kind::bare ? text(name) : string(name);
}

Sequence Speller::key(Regular::Term names, bool is_bare) const {
  if (!is_bare && notation_.kind != Notation::Kind::bare) return quoted(names);
  const Regular::Term plain = scalars_.pattern(R"(^[\w$@][\w$@.-]{0,63}$)");
  return scalars_.characters(scalars_.regular().both({names, plain}), {.quote = 0});
}

}  // namespace infer::grammar
