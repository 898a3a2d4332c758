#include "sample/schema/scalars.h"

#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "sample/schema/patterns.h"

namespace infer::grammar {
namespace {

std::vector<Bound> bounds_of(const Schemas& schemas) {
  static const std::map<Json, std::array<Json, 2>> kWidths = {{"int32", {INT32_MIN, INT32_MAX}},
                                                              {"int64", {INT64_MIN, INT64_MAX}},
                                                              {"float", {-FLT_MAX, FLT_MAX}},
                                                              {"double", {-DBL_MAX, DBL_MAX}}};
  std::vector<Bound> bounds;
  for (const std::string_view name : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
    for (const Json* number : schemas.values(name))
      bounds.push_back({number, name.ends_with("aximum"), name.starts_with("ex")});
  }
  for (const Json* format : schemas.values("format")) {
    if (const auto width = kWidths.find(*format); width != kWidths.end()) {
      bounds.insert(bounds.end(), {{&width->second.front(), false, false}, {&width->second.back(), true, false}});
    } else if ((schemas.types() & kString) == 0) {
      throw Error("the schema's keyword 'format' is not supported with the value {} for numbers", dump_json(*format));
    }
  }
  return bounds;
}

bool is_within(const Json& number, const Schemas& schemas) {
  const auto value = number.get<long double>();
  const auto holds = [&](const Bound& bound) {
    const auto limit = bound.number->get<long double>();
    return value == limit ? !bound.is_exclusive : (value < limit) == bound.is_upper;
  };
  const auto divides = [&](const Json* divisor) { return std::fmod(value, divisor->get<long double>()) == 0; };
  return std::ranges::all_of(bounds_of(schemas), holds) && std::ranges::all_of(schemas.values("multipleOf"), divides);
}

}  // namespace

Sequence Scalars::escaped(const Ranges& characters) {
  if (const auto known = escapes_.find(characters); known != escapes_.end()) return known->second;
  const Ranges special = Ranges::of_pairs(R"(""\\)").with({0, 0x1f});
  std::vector<Sequence> spellings = {grammar_.character(characters.without(special))};
  const bool is_any = characters == Ranges(0, kLastCharacter);
  for (const auto& [first, last] : special.list()) {
    for (uint32_t code = first; code <= last; ++code) {
      const std::string quoted = dump_json(std::string(1, static_cast<char>(code)));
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
  return escapes_[characters] = grammar_.choice(spellings);
}

Scalars::Term Scalars::plain_texts(const Schemas& schemas) {
  std::vector<Term> all = {
      regular_.repeat(regular_.one_of({0, kLastCharacter}), schemas.least("minLength"), schemas.most("maxLength"))};
  for (const Json* pattern : schemas.values("pattern"))
    all.push_back(containing(pattern->get<std::string>(), regular_));
  for (const Json* format : schemas.values("format")) {
    const std::string name = *format;
    const std::optional<Term> term = of_format(name, regular_);
    if (schemas.has("pattern") && is_spelled_out_by_zod(name)) continue;
    if (!term) throw Error("the schema's keyword 'format' is not supported with the value {}", quote(name));
    all.push_back(*term);
  }
  return regular_.both(all);
}

Scalars::Term Scalars::texts(const Schemas& schemas) {
  std::vector<Term> all;
  for (std::vector<Schemas> pending = {schemas}; !pending.empty();) {
    const Schemas next = std::move(pending.back());
    pending.pop_back();
    if ((next.types() & kString) == 0) continue;
    if (const std::vector<Schemas> branches = next.branches(); !branches.empty()) {
      pending.insert(pending.end(), branches.begin(), branches.end());
    } else if (const auto values = constants(next)) {
      for (const Json& value : *values)
        all.push_back(value.is_string() ? regular_.literal(value.get<std::string>()) : Regular::kNothing);
    } else {
      all.push_back(plain_texts(next));
    }
  }
  return regular_.either(all);
}

Sequence Scalars::string(Term texts) {
  if (!strings_.contains(texts))
    strings_[texts] = regular_.add(texts, [this](const Ranges& set) { return escaped(set); });
  return text("\"") + strings_[texts] + text("\"");
}

Sequence Scalars::string(const Schemas& schemas) {
  if (schemas.has("pattern") || schemas.has("format")) return string(plain_texts(schemas));
  // A count costs nothing here, where an automaton would need a state for each length.
  return text("\"") +
         grammar_.repeat(escaped({0, kLastCharacter}), schemas.least("minLength"), schemas.most("maxLength")) +
         text("\"");
}

Scalars::Term Scalars::numbers(const Schemas& schemas) {
  const std::vector<Bound> bounds = bounds_of(schemas);
  const bool only_integers = (schemas.types() & kFraction) == 0 || schemas.has("multipleOf");
  std::vector<Term> all = {numbers_within(bounds, only_integers, regular_)};
  for (const Json* divisor : schemas.values("multipleOf"))
    all.push_back(regular_.then(regular_.repeat(regular_.literal("-"), 0, 1), regular_.multiple_of(*divisor)));
  return regular_.both(all);
}

Sequence Scalars::number(const Schemas& schemas) {
  const Term term = numbers(schemas);
  if (!numbers_.contains(term))
    numbers_[term] = regular_.add(term, [this](const Ranges& set) { return grammar_.character(set); });
  return numbers_[term];
}

std::optional<std::vector<Json>> Scalars::constants(const Schemas& schemas) {
  std::optional<std::vector<Json>> values = schemas.constants();
  if (!values) return values;
  const uint8_t types = schemas.types();
  const uint8_t described = schemas.described_types();
  const Term strings = (described & kString) != 0 ? plain_texts(schemas) : Regular::kAnything;
  std::erase_if(*values, [&](const Json& value) {
    const uint8_t type = type_of(value);
    if ((type & types) == 0 || (type & described) == 0) return (type & types) == 0;
    if (value.is_structured())
      throw Error("the schema's keywords 'enum' and 'const' are not supported beside those for arrays or objects");
    return value.is_string() ? !regular_.matches(strings, value.get<std::string>()) : !is_within(value, schemas);
  });
  return values;
}

}  // namespace infer::grammar
