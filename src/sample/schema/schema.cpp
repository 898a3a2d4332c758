#include "sample/schema/schema.h"

#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "sample/schema/document.h"
#include "sample/schema/members.h"

namespace infer::grammar {
namespace {

using Term = Regular::Term;

/// What stands for a part of a schema that cannot be enforced.
enum class Fallback { error, nothing, anything };

enum class Form {
  arguments,  ///< a value that is an object even where its schema falls back
  value,
  pairs,       ///< an object, as Notation::Pairs
  raw_string,  ///< a pair's value, if that is a string
};

/// A schema that only this array or object satisfies, in keywords that combine with others.
Json shape_of(const Json& constant) {
  Json members = constant;
  for (Json& each : members) each = {{"const", each}};
  if (constant.is_array())
    return {{"prefixItems", members}, {"minItems", members.size()}, {"maxItems", members.size()}};
  Json names = Json::array();
  for (const auto& entry : constant.items()) names.push_back(entry.key());
  return {{"properties", members}, {"required", names}, {"additionalProperties", false}};
}

class Compiler {
 public:
  Compiler(const Json& root, Scalars& scalars, const Notation& notation, Fallback fallback, Form form = Form::value)
      : grammar_(scalars.grammar()),
        scalars_(scalars),
        regular_(scalars.regular()),
        notation_(notation),
        speller_(scalars, notation),
        document_(root, grammar_),
        fallback_(fallback) {
    result.spelled = or_fallback([&] { return value(Schemas(document_).add(root), form); }, anything(form));
    while (!pending_.empty()) {
      const auto* next = pending_.back();
      pending_.pop_back();
      for (const Sequence& each : or_fallback([&] { return alternatives(next->first.first, next->first.second); },
                                              anything(next->first.second)))
        grammar_.add_alternative(next->second, each);
    }
  }

  Arguments result;

 private:
  /// `otherwise` is the Fallback's.
  template <class Compile>
  std::invoke_result_t<Compile> or_fallback(const Compile& compile, const std::function<Sequence()>& otherwise) {
    constexpr size_t kWorkOfAFailure = 10'000;
    try {
      return compile();
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      if (fallback_ == Fallback::error) throw;
      note(error.what());
      grammar_.spend(kWorkOfAFailure);
      return {fallback_ == Fallback::anything ? otherwise() : grammar_.choice({})};
    }
  }

  std::function<Sequence()> anything(Form form) {
    return [this, form] { return value(Schemas(document_), form); };
  }

  void note(std::string_view problem) {
    if (result.problem.empty()) result.problem = problem;
  }

  /// Its rule is filled in later, so a schema can refer to itself.
  Sequence value(const Schemas& schemas, Form form = Form::value) {
    const auto [entry, is_new] = rules_.try_emplace({schemas, form});
    if (is_new) pending_.emplace_back(&*entry)->second = grammar_.new_rule();
    return call(entry->second);
  }

  std::vector<Sequence> alternatives(const Schemas& schemas, Form form) {
    std::vector<Sequence> all;
    if (const auto branches = schemas.branches()) {
      for (const Schemas& branch : *branches) all.push_back(value(branch, form));
      return all;
    }
    const bool is_object = form == Form::pairs || form == Form::arguments;
    if (form == Form::arguments) form = Form::value;
    if (form == Form::raw_string) {
      if ((schemas.written_types() & kString) != 0) all.push_back(speller_.raw_string(schemas));
    } else if (const auto constants = scalars_.constants(schemas)) {
      for (const Json& each : *constants) all.push_back(constant(each, schemas, form));
    } else {
      const uint8_t types = schemas.written_types() & (is_object ? kObject : kAllTypes);
      for (const Json& word : is_object ? std::vector<Json>() : words(schemas)) all.push_back(speller_.word(word));
      if ((types & kNumber) != 0) all.push_back(scalars_.number(schemas));
      if ((types & kString) != 0) all.push_back(speller_.string(schemas));
      if ((types & kArray) != 0) all.push_back(array(schemas));
      if ((types & kObject) != 0) all.push_back(object(schemas, form));
    }
    return all;
  }

  Sequence constant(const Json& constant, const Schemas& schemas, Form form) {
    if (constant.is_string()) return speller_.string(constant.get<std::string>());
    if (constant.is_null() || constant.is_boolean()) return speller_.word(constant);
    if (constant.is_number() || !(notation_.is_loose || schemas.describes(type_of(constant))))
      return text(dump_json(constant));
    const Schemas exact = Schemas(schemas).add(document_.make(shape_of(constant)));
    return constant.is_array() ? array(exact) : object(exact, form);
  }

  /// Only in JSON's own quotes can a matcher tell members apart.
  bool can_watch(std::string_view keyword, Form form = Form::value) {
    if (notation_.kind == Notation::Kind::json && form == Form::value) return true;
    const Error problem("the schema's keyword '{}' cannot be enforced in this model's syntax", keyword);
    if (fallback_ != Fallback::anything) throw Error(problem);
    note(problem.what());
    return false;
  }

  /// Those of null, true and false that are allowed.
  static std::vector<Json> words(const Schemas& schemas) {
    const uint8_t types = schemas.written_types();
    std::vector<Json> all = {nullptr, true, false};
    std::erase_if(all, [&](const Json& word) { return (type_of(word) & types) == 0; });
    for (const Json* list : schemas.failed("enum")) {
      for (const Json& denied : *list) {
        if (denied.is_structured() && (type_of(denied) & types) != 0)
          throw Error("the schema's keywords 'enum' and 'const' cannot rule out an array or an object");
        std::erase(all, denied);
      }
    }
    return all;
  }

  /// At least as many as there are values that satisfy them.
  double most_values(const Schemas& schemas) {
    if (const auto constants = scalars_.constants(schemas)) return static_cast<double>(constants->size());
    if ((schemas.types() & (kFraction | kString | kArray | kObject)) != 0) return INFINITY;
    const auto count = static_cast<double>(words(schemas).size());
    if ((schemas.types() & kInteger) == 0) return count;
    double least = -INFINITY;
    double most = INFINITY;
    for (const Bound& bound : schemas.bounds()) {
      const auto limit = bound.number->get<double>();
      if (bound.is_upper) most = std::min(most, bound.is_exclusive ? std::ceil(limit) - 1 : std::floor(limit));
      if (!bound.is_upper) least = std::max(least, bound.is_exclusive ? std::floor(limit) + 1 : std::ceil(limit));
    }
    return count + std::max(0.0, most - least + 1);
  }

  Sequence array(const Schemas& schemas) {
    const auto item = [&](uint32_t place) { return schemas.none().add_all(schemas.for_item(place)); };
    const uint32_t least = schemas.least("minItems");
    uint32_t most = schemas.most("maxItems");
    uint32_t prefix = schemas.prefix_length();
    if (prefix > 0 && (schemas.states("prefixItems") || schemas.states("items")) && item(prefix).parts().empty())
      most = std::min(most, std::max(prefix, least));
    const bool is_set =
        most > 1 &&
        std::ranges::any_of(schemas.values("uniqueItems"), [](const Json* flag) { return *flag == true; }) &&
        can_watch("uniqueItems");
    if (is_set && least > prefix + 1 && least - prefix > most_values(item(prefix))) return grammar_.choice({});

    const Sequence comma = speller_.comma(is_set);
    prefix = std::max(prefix, 1U);
    Sequence rest = grammar_.repeat(comma + value(item(prefix)), minus(least, prefix), minus(most, prefix));
    for (uint32_t place = prefix; place-- > 0;) {
      const Rule rule = grammar_.new_rule();
      if (place >= least) grammar_.add_alternative(rule, {});
      if (place < most) grammar_.add_alternative(rule, (place > 0 ? comma : Sequence()) + value(item(place)) + rest);
      rest = call(rule);
    }
    return least > most ? grammar_.choice({}) : speller_.opening('[', is_set) + rest + speller_.closing(']', is_set);
  }

  /// What a property's value must satisfy. `matches` tells whether its name has a pattern in all dialects, or in any.
  static Schemas property(const Schemas& object, const std::string* name,
                          const std::function<bool(const std::string& pattern, bool in_any_dialect)>& matches) {
    Schemas result = object.none();
    for (const Json* part : object.parts()) {
      const Json* own = name != nullptr ? object.declared(*part, *name) : nullptr;
      bool is_covered = own != nullptr;
      if (is_covered) result.add(*own);
      for (const auto& entry : member(*part, "patternProperties").items()) {
        if (matches(entry.key(), true)) result.add(entry.value());
        is_covered = is_covered || matches(entry.key(), false);
      }
      const Json& additional = member(*part, "additionalProperties");
      if (!is_covered && !additional.is_null()) result.add(additional);
    }
    return result;
  }

  /// The types of all its branches.
  static uint8_t possible_types(const Schemas& schemas) {
    uint8_t types = 0;
    std::set seen = {schemas};
    for (std::vector pending = {schemas}; !pending.empty();) {
      const Schemas next = std::move(pending.back());
      pending.pop_back();
      if (const auto branches = next.branches()) {
        std::ranges::copy_if(*branches, std::back_inserter(pending),
                             [&](const Schemas& each) { return seen.insert(each).second; });
      } else if (const auto constants = next.constants()) {
        for (const Json& each : *constants) types |= type_of(each) & next.types();
      } else {
        types |= next.written_types();
      }
    }
    return types;
  }

  /// A key and its value. `colon` is for Form::value.
  Sequence entry(const Sequence& key, const Schemas& own, Form form, const Sequence& colon) {
    if (form == Form::value) return key + colon + value(own);
    const Notation::Pairs& pairs = *notation_.pairs;
    if (!pairs.has_raw_strings) return pairs.pair(key, value(own), false);
    const Json& no_string = document_.make({{"type", {"null", "boolean", "number", "array", "object"}}});
    return grammar_.choice({pairs.pair(key, value(own, Form::raw_string), true),
                            pairs.pair(key, value(Schemas(own).add(no_string)), false)});
  }

  /// A property that is not named. Its name has one of the patterns, or none of them.
  Sequence extra_property(const Schemas& schemas, Term names, Form form, const Sequence& colon) {
    std::set<std::string> patterns;
    for (const Json* all : schemas.values("patternProperties")) {
      for (const auto& entry : all->items()) patterns.insert(entry.key());
    }
    std::vector<std::optional<std::string>> kinds(patterns.begin(), patterns.end());
    if (schemas.is_open()) kinds.emplace_back();
    std::vector<Sequence> all;
    for (const std::optional<std::string>& kind : kinds) {
      std::vector<Term> own = {names};
      for (const std::string& each : patterns)
        own.push_back(each == kind ? scalars_.pattern(each) : regular_.all_but(scalars_.pattern(each, true)));
      const auto matches = [&](const std::string& pattern, bool /*in_any_dialect*/) { return pattern == kind; };
      const Sequence key = speller_.key(regular_.both(own), form == Form::pairs);
      all.push_back(or_fallback([&] { return entry(key, property(schemas, nullptr, matches), form, colon); },
                                [&] { return entry(key, schemas.none(), form, colon); }));
    }
    return grammar_.choice(all);
  }

  Sequence object(const Schemas& schemas, Form form) {
    const Term allowed = scalars_.texts(schemas.none().add_all(schemas.values("propertyNames")));
    const std::vector<std::string> needed = schemas.required();
    const std::set required(needed.begin(), needed.end());
    Members members = {.separator = form == Form::pairs ? notation_.pairs->separator : speller_.comma(false),
                       .least = schemas.least("minProperties"),
                       .most = schemas.most("maxProperties")};
    const Sequence colon = speller_.colon(false);
    std::vector<Term> taken;
    for (const std::string& name : schemas.names()) {
      taken.push_back(regular_.literal(name));
      const auto matches = [&](const std::string& pattern, bool in_any_dialect) {
        return regular_.matches(scalars_.pattern(pattern, in_any_dialect), name);
      };
      const Sequence key =
          regular_.matches(allowed, name) ? speller_.key(name, form == Form::pairs) : grammar_.choice({});
      const auto typed_entry = [&](const Schemas& own) {
        if (form == Form::pairs) result.types.declared[name] |= possible_types(own);
        return entry(key, own, form, colon);
      };
      members.named.push_back({or_fallback([&] { return typed_entry(property(schemas, &name, matches)); },
                                           [&] { return typed_entry(schemas.none()); }),
                               required.contains(name)});
    }
    // A name that came twice would count once.
    const bool needs_distinct_names = members.least > required.size() + 1 && can_watch("minProperties", form);
    const Term others = regular_.both({allowed, regular_.all_but(regular_.either(taken))});
    members.extra = extra_property(schemas, others, form, speller_.colon(needs_distinct_names));
    const Sequence inside = notation_.is_loose ? members.in_any_order(grammar_) : members.in_order(grammar_);
    return form == Form::pairs ? inside
                               : speller_.opening('{', needs_distinct_names) + inside + speller_.closing('}', false);
  }

  Grammar& grammar_;
  Scalars& scalars_;
  Regular& regular_;
  const Notation& notation_;
  Speller speller_;
  Document document_;
  Fallback fallback_;
  using Rules = std::map<std::pair<Schemas, Form>, Rule>;
  Rules rules_;
  std::vector<Rules::value_type*> pending_;
};

}  // namespace

Sequence add_schema(const Json& schema, Scalars& scalars) {
  return Compiler(schema, scalars, {}, Fallback::error).result.spelled;
}

Arguments add_arguments(const Json& schema, Scalars& scalars, Notation notation, bool is_strict) {
  // Python's notation includes JSON, in which more can be enforced.
  if (notation.kind == Notation::Kind::python) {
    const std::string source = dump_json(schema);
    if (contains(source, R"("uniqueItems":true)") || contains(source, R"("minProperties")"))
      notation.kind = Notation::Kind::json;
  }
  return Compiler(schema, scalars, notation, is_strict ? Fallback::nothing : Fallback::anything,
                  notation.pairs ? Form::pairs : Form::arguments)
      .result;
}

Sequence add_schema(const Json& schema, Grammar& grammar) {
  Scalars scalars(grammar);
  return add_schema(schema, scalars);
}

}  // namespace infer::grammar
