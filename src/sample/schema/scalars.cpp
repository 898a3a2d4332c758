#include "sample/schema/scalars.h"

#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "sample/schema/patterns.h"

namespace infer::grammar {
namespace {

std::vector<Bound> bounds_of(const Schemas& schemas) {
  static const std::map<Json, std::array<Json, 2>> kWidths = {
      {"int32", {INT32_MIN, INT32_MAX}}, {"int64", {INT64_MIN, INT64_MAX}}, {"float", {-FLT_MAX, FLT_MAX}}};
  std::vector<Bound> bounds = schemas.bounds();
  for (const Json* format : schemas.values("format")) {
    if (const auto width = kWidths.find(*format); width != kWidths.end())
      bounds.insert(bounds.end(), {{&width->second.front(), false, false}, {&width->second.back(), true, false}});
  }
  return bounds;
}

bool is_within(const Json& number, const Bound& bound) {
  const auto value = number.get<long double>();
  const auto limit = bound.number->get<long double>();
  return value == limit ? !bound.is_exclusive : (value < limit) == bound.is_upper;
}

/// All that a number's grammar depends on.
std::string key_of_numbers(const Schemas& schemas) {
  std::string key = str("{}", schemas.types() & kNumber);
  for (const Bound& bound : bounds_of(schemas))
    key += str(" {} {} {}", dump_json(*bound.number), bound.is_upper, bound.is_exclusive);
  for (const Json* divisor : schemas.values("multipleOf")) key += " of " + dump_json(*divisor);
  for (const char* keyword : {"multipleOf", "enum"}) {
    for (const Json* value : schemas.failed(keyword)) key += " not " + dump_json(*value);
  }
  return key;
}

}  // namespace

Sequence Scalars::escaped(const Ranges& characters, char quote) {
  if (quote == 0) return grammar_.character(characters);
  if (const auto known = escapes_.find({characters, quote}); known != escapes_.end()) return known->second;
  const Ranges special = Ranges::of_pairs(std::string{quote, quote, '\\', '\\'}).with({0, 0x1f});
  std::vector<Sequence> spellings = {grammar_.character(characters.without(special))};
  const bool is_any = characters == Ranges(0, kLastCharacter);
  for (const auto& [first, last] : special.list()) {
    for (uint32_t code = first; code <= last; ++code) {
      const std::string quoted = code == '\'' ? R"("\'")" : dump_json(std::string(1, static_cast<char>(code)));
      if (characters.has(code) && (!is_any || quoted[2] != 'u'))
        spellings.push_back(text(quoted.substr(1, quoted.size() - 2)));
    }
  }
  if (is_any) {
    const auto one_of = [&](std::string_view pairs) { return grammar_.character(Ranges::of_pairs(pairs)); };
    const Sequence digit = one_of("09AFaf");
    const auto unit = [&](const Sequence& high, const Sequence& next) {
      return text("\\u") + high + next + digit + digit;
    };
    const Sequence d = one_of("DDdd");
    spellings.insert(spellings.end(), {text("\\/"), unit(one_of("09ACEFacef"), digit), unit(d, one_of("07")),
                                       unit(d, one_of("89ABab")) + unit(d, one_of("CFcf"))});
  }
  return escapes_[{characters, quote}] = grammar_.choice(spellings);
}

Scalars::Term Scalars::pattern(const std::string& source, bool in_any_dialect) {
  grammar_.spend(source.size());
  const std::pair key(source, in_any_dialect);
  if (const auto known = patterns_.find(key); known != patterns_.end()) return known->second;
  return patterns_[key] = containing(source, regular_, in_any_dialect);
}

Scalars::Texts Scalars::plain_texts(const Schemas& schemas) {
  std::vector<Term> patterns;
  for (const Json* source : schemas.values("pattern")) patterns.push_back(pattern(*source));
  std::vector<Term> all = patterns;
  uint32_t longest = schemas.most("maxLength");
  for (const Json* name : schemas.values("format")) {
    const std::optional<Format> format = format_named(name->get<std::string>());
    if (!format) continue;
    // A pattern that leaves nothing of a format is what its author means by that name, as with Zod's time.
    const Term common = regular_.both({regular_.both(patterns), pattern(format->pattern)});
    if (!is_empty_.contains(common)) is_empty_[common] = !patterns.empty() && regular_.is_empty(common);
    if (is_empty_[common]) continue;
    all.push_back(common);
    longest = std::min(longest, format->longest);
  }

  std::vector<Term> others;
  for (const Json* source : schemas.failed("pattern")) others.push_back(pattern(*source, true));
  for (const Json* name : schemas.failed("format")) {
    if (const auto format = format_named(name->get<std::string>())) others.push_back(pattern(format->pattern));
  }
  for (const Json* list : schemas.failed("enum")) {
    for (const Json& value : *list) {
      if (value.is_string()) others.push_back(regular_.literal(value.get<std::string>()));
    }
  }
  all.push_back(regular_.all_but(regular_.either(others)));
  all.push_back(regular_.of_length(schemas.least("minLength"), kUnbounded));
  return {regular_.both(all), longest};
}

Scalars::Term Scalars::texts(const Schemas& schemas) {
  std::vector<Term> all;
  for (std::vector<Schemas> pending = {schemas}; !pending.empty();) {
    const Schemas next = std::move(pending.back());
    pending.pop_back();
    if ((next.types() & kString) == 0) continue;
    if (const auto branches = next.branches()) {
      pending.insert(pending.end(), branches->begin(), branches->end());
    } else if (const auto values = constants(next)) {
      for (const Json& value : *values)
        all.push_back(value.is_string() ? regular_.literal(value.get<std::string>()) : Regular::kNothing);
    } else {
      all.push_back(whole(plain_texts(next)));
    }
  }
  return regular_.either(all);
}

Sequence Scalars::characters(Term texts, const Quoting& quoting) {
  const std::pair key(regular_.both({texts, quoting.allowed}), quoting.quote);
  if (!strings_.contains(key))
    strings_[key] = regular_.add(key.first, [&](const Ranges& set) { return escaped(set, quoting.quote); });
  return strings_[key];
}

Sequence Scalars::characters(const Schemas& schemas, const Quoting& quoting) {
  const auto [term, longest] = plain_texts(schemas);
  const uint32_t shortest = schemas.least("minLength");
  const bool has_any_form = term == regular_.of_length(shortest, kUnbounded);
  const bool takes_tokens = tokens_ && has_any_form && longest == kUnbounded;
  const auto spelled = [&](const Ranges& set) {
    return takes_tokens && set.has(kLastCharacter) ? grammar_.choice({escaped(set, quoting.quote), *tokens_})
                                                   : escaped(set, quoting.quote);
  };
  if (has_any_form && shortest == 0 && longest == kUnbounded) {
    if (!free_strings_.contains(quoting)) {
      free_strings_[quoting] = quoting.allowed == Regular::kAnything ? grammar_.repeat(spelled({0, kLastCharacter}), 0)
                                                                     : regular_.add(quoting.allowed, spelled);
    }
    return free_strings_[quoting];
  }
  // A count costs nothing here, where an automaton would need a state for each length.
  if (has_any_form && quoting.allowed == Regular::kAnything)
    return grammar_.repeat(spelled({0, kLastCharacter}), shortest, longest);
  if (longest == kUnbounded)
    return has_any_form ? regular_.add(regular_.both({term, quoting.allowed}), spelled) : characters(term, quoting);
  const std::pair key(regular_.both({term, quoting.allowed, regular_.of_length(1, kUnbounded)}), quoting.quote);
  if (!limited_strings_.contains(key)) limited_strings_[key] = regular_.add_steps(key.first, spelled);
  const Regular::Steps steps = limited_strings_[key];
  const Sequence filled =
      steps.moves_needed > longest ? grammar_.choice({}) : grammar_.choice({first_step(steps.start, longest)});
  return regular_.matches(term, "") ? grammar_.optional(filled) : filled;
}

Scalars::Term Scalars::multiples(const Schemas& schemas) {
  std::vector<Term> all;
  for (const Json* divisor : schemas.values("multipleOf")) all.push_back(multiples_of(*divisor, regular_));
  for (const Json* divisor : schemas.failed("multipleOf"))
    all.push_back(regular_.all_but(multiples_of(*divisor, regular_)));
  return regular_.both(all);
}

Scalars::Term Scalars::numbers(const Schemas& schemas) {
  const std::vector<Bound> bounds = bounds_of(schemas);
  const auto is_whole = [](const Json* divisor) { return type_of(*divisor) == kInteger; };
  const bool only_integers =
      (schemas.types() & kFraction) == 0 || std::ranges::any_of(schemas.values("multipleOf"), is_whole);
  Term decimals = regular_.both({decimals_within(bounds, only_integers, regular_), multiples(schemas)});
  // Only zeros can follow a divisor's last place, and a model that wants more digits would write them without end.
  for (const Json* divisor : schemas.values("multipleOf")) {
    const std::string spelled = decimal_text(*divisor);
    const size_t places = spelled.size() - std::min(spelled.find('.'), spelled.size() - 1) - 1;
    decimals = regular_.both({decimals, pattern(str(R"(^[^.]*(\.\d{{1,{}}})?$)", std::max<size_t>(places, 2)))});
    decimals = regular_.both({decimals, affordable_multiples(*divisor, bounds, regular_)});
  }

  std::vector<Term> others;
  if ((schemas.types() & kInteger) == 0) others.push_back(multiples_of(1, regular_));
  for (const Json* list : schemas.failed("enum")) {
    for (const Json& value : *list) {
      if (value.is_number())
        others.push_back(decimals_within({{&value, false, false}, {&value, true, false}}, false, regular_));
    }
  }
  if (!others.empty() || !schemas.failed("multipleOf").empty()) {
    // With more digits than a double holds, a number could be read as one of those that it must not be.
    const Term exact = only_integers ? Regular::kAnything : regular_.of_length(0, DBL_DIG);
    return regular_.both({decimals, exact, regular_.all_but(regular_.either(others))});
  }
  if (only_integers || schemas.has("multipleOf")) return decimals;
  return regular_.either({decimals, scientific_within(bounds, regular_)});
}

Sequence Scalars::number(const Schemas& schemas) {
  constexpr uint32_t kSpareCharacters = 40;  // enough for 128 bits, and it stops a model that repeats digits
  const std::string key = key_of_numbers(schemas);
  grammar_.spend(key.size());
  if (const auto known = numbers_.find(key); known != numbers_.end()) return known->second;
  const Regular::Steps steps =
      regular_.add_steps(numbers(schemas), [this](const Ranges& set) { return grammar_.character(set); });
  if (steps.moves_needed == kUnbounded) return numbers_[key] = grammar_.choice({});
  return numbers_[key] = first_step(steps.start, steps.moves_needed + kSpareCharacters);
}

std::optional<std::vector<Json>> Scalars::constants(const Schemas& schemas) {
  std::optional<std::vector<Json>> values = schemas.constants();
  if (!values) return values;
  const uint8_t types = schemas.types();
  const Term strings = whole(plain_texts(schemas));
  const Term divisible = multiples(schemas);
  const std::vector<Bound> bounds = bounds_of(schemas);
  std::erase_if(*values, [&](const Json& value) {
    if ((type_of(value) & types) == 0) return true;
    if (value.is_string()) return !regular_.matches(strings, value.get<std::string>());
    return value.is_number() &&
           !(regular_.matches(divisible, decimal_text(value)) &&
             std::ranges::all_of(bounds, [&](const Bound& each) { return is_within(value, each); }));
  });
  return values;
}

}  // namespace infer::grammar
