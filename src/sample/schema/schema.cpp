#include "sample/schema/schema.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "sample/schema/patterns.h"
#include "sample/schema/scalars.h"

namespace infer::grammar {
namespace {

using Term = Regular::Term;

struct Member {
  Sequence spelled;
  bool is_required = false;
};

Sequence comma_after(size_t count) { return text(count > 0 ? ", " : ""); }

uint32_t minus(uint32_t count, uint32_t taken) { return count == kUnbounded ? count : count - std::min(count, taken); }

/// A tuple's list, in either of its spellings.
const Json* prefix_of(const Json& part) {
  if (part.contains("prefixItems")) return &part["prefixItems"];
  return part.contains("items") && part["items"].is_array() ? &part["items"] : nullptr;
}

Schemas item_at(const Schemas& array, size_t place) {
  Schemas item = array.none();
  for (const Json* part : array.parts()) {
    const Json* prefix = prefix_of(*part);
    const char* rest = prefix != nullptr && !part->contains("prefixItems") ? "additionalItems" : "items";
    if (prefix != nullptr && place < prefix->size()) {
      item.add(prefix->at(place));
    } else if (part->contains(rest)) {
      item.add(part->at(rest));
    }
  }
  return item;
}

class Compiler {
 public:
  explicit Compiler(Grammar& grammar) : grammar_(grammar), scalars_(grammar), regular_(scalars_.regular()) {}

  Sequence run(const Schemas& root) {
    Sequence whole = value(root);
    while (!pending_.empty()) {
      const auto [schemas, rule] = *pending_.back();
      pending_.pop_back();
      for (const Sequence& alternative : alternatives(schemas)) grammar_.add_alternative(rule, alternative);
    }
    return whole;
  }

 private:
  /// Its rule is filled in later, so a schema can refer to itself.
  Sequence value(const Schemas& schemas) {
    const auto [entry, is_new] = rules_.try_emplace(schemas);
    if (is_new) pending_.emplace_back(&*entry)->second = grammar_.new_rule();
    return call(entry->second);
  }

  std::vector<Sequence> alternatives(const Schemas& schemas) {
    std::vector<Sequence> all;
    for (const Schemas& branch : schemas.branches()) all.push_back(value(branch));
    if (!all.empty()) return all;
    if (const auto constants = scalars_.constants(schemas)) {
      for (const Json& constant : *constants) all.push_back(text(dump_json(constant)));
      return all;
    }
    uint8_t types = schemas.types();
    if (!schemas.has("type") && schemas.described_types() != 0) types &= schemas.described_types();
    if ((types & kNull) != 0) all.push_back(text("null"));
    if ((types & kBoolean) != 0) all.insert(all.end(), {text("true"), text("false")});
    if ((types & kNumber) != 0) all.push_back(scalars_.number(schemas));
    if ((types & kString) != 0) all.push_back(scalars_.string(schemas));
    if ((types & kArray) != 0) all.push_back(text("[") + items(schemas) + text("]"));
    if ((types & kObject) != 0) all.push_back(text("{") + properties(schemas) + text("}"));
    return all;
  }

  /// Some of the members in their order, and then extras. Those may repeat, so only one counts towards `least`.
  Sequence listed(const std::vector<Member>& members, const Sequence& extra, uint32_t least, uint32_t most) {
    const auto counts =
        static_cast<uint32_t>(std::min<size_t>(members.size(), most == kUnbounded ? std::max(least, 1U) : most));
    std::vector<Sequence> rests;  // by how many have come
    for (uint32_t count = 0; count <= counts; ++count) {
      const Rule rule = grammar_.new_rule();
      if (count >= least) grammar_.add_alternative(rule, {});
      if (count + 1 >= least && count < most)
        grammar_.add_alternative(
            rule, comma_after(count) + extra + grammar_.repeat(comma_after(1) + extra, 0, minus(most, count + 1)));
      rests.push_back(call(rule));
    }
    for (size_t i = members.size(); i-- > 0;) {
      const Sequence member = grammar_.choice({members[i].spelled});
      for (uint32_t count = 0; count <= std::min<size_t>(counts, i); ++count) {
        const Rule rule = grammar_.new_rule();
        if (!members[i].is_required) grammar_.add_alternative(rule, rests[count]);
        if (count < most)
          grammar_.add_alternative(rule, comma_after(count) + member + rests[std::min(count + 1, counts)]);
        rests[count] = call(rule);
      }
    }
    return rests[0];
  }

  Sequence unique_items(const Schemas& schemas, size_t prefix, uint32_t least, uint32_t most) {
    const Schemas item = item_at(schemas, 0);
    const auto constants = prefix == 0 && item.branches().empty() ? scalars_.constants(item) : std::nullopt;
    if (!constants) throw Error("the schema's keyword 'uniqueItems' is supported only for items of one enum");
    std::vector<Member> members;
    for (const Json& constant : *constants) members.push_back({text(dump_json(constant))});
    return listed(members, grammar_.choice({}), least, most);
  }

  Sequence items(const Schemas& schemas) {
    const uint32_t least = schemas.least("minItems");
    uint32_t most = schemas.most("maxItems");
    uint32_t prefix = 0;
    for (const Json* part : schemas.parts())
      prefix = std::max<size_t>(prefix, prefix_of(*part) != nullptr ? prefix_of(*part)->size() : 0);
    if (prefix > 0 && item_at(schemas, prefix).parts().empty()) most = std::min(most, std::max(prefix, least));
    if (most > 1 &&
        std::ranges::any_of(schemas.values("uniqueItems"), [](const Json* is_set) { return *is_set == true; }))
      return unique_items(schemas, prefix, least, most);

    prefix = std::max(prefix, 1U);
    Sequence rest =
        grammar_.repeat(comma_after(1) + value(item_at(schemas, prefix)), minus(least, prefix), minus(most, prefix));
    for (uint32_t place = prefix; place-- > 0;) {
      const Rule rule = grammar_.new_rule();
      if (place >= least) grammar_.add_alternative(rule, {});
      if (place < most) grammar_.add_alternative(rule, comma_after(place) + value(item_at(schemas, place)) + rest);
      rest = call(rule);
    }
    return rest;
  }

  /// What a property's value must satisfy. `matches` tells whether its name has a pattern.
  Schemas property(const Schemas& object, const std::string* name, const std::function<bool(Term)>& matches) {
    Schemas result = object.none();
    for (const Json* part : object.parts()) {
      const Json* own = name != nullptr ? object.declared(*part, *name) : nullptr;
      bool is_covered = own != nullptr;
      if (is_covered) result.add(*own);
      if (part->contains("patternProperties")) {
        for (const auto& [pattern, schema] : part->at("patternProperties").get_ref<const Json::object_t&>()) {
          if (!matches(containing(pattern, regular_))) continue;
          result.add(schema);
          is_covered = true;
        }
      }
      if (!is_covered && part->contains("additionalProperties")) result.add(part->at("additionalProperties"));
    }
    return result;
  }

  /// A property that is not named. There is none unless the schemas ask for some, or name none.
  Sequence extra_property(const Schemas& schemas, Term names) {
    std::set<Term> patterns;
    for (const Json* all : schemas.values("patternProperties")) {
      for (const auto& entry : all->items()) patterns.insert(containing(entry.key(), regular_));
    }
    std::vector<Term> kinds(patterns.begin(), patterns.end());
    const auto is_open = [](const Json* schema) { return *schema != false; };
    if (schemas.has("additionalProperties") ? std::ranges::all_of(schemas.values("additionalProperties"), is_open)
                                            : patterns.empty() && !schemas.has("properties"))
      kinds.push_back(Regular::kAnything);
    std::vector<Sequence> all;
    for (const Term kind : kinds) {
      std::vector<Term> own = {names, kind};
      for (const Term other : patterns) own.push_back(other == kind ? kind : regular_.all_but(other));
      const Sequence name = scalars_.string(regular_.both(own));
      all.push_back(name + text(": ") + value(property(schemas, nullptr, [kind](Term each) { return each == kind; })));
    }
    return grammar_.choice(all);
  }

  Sequence properties(const Schemas& schemas) {
    Schemas name_rules = schemas.none();
    for (const Json* schema : schemas.values("propertyNames")) name_rules.add(*schema);
    const Term allowed = scalars_.texts(name_rules);
    const std::vector<std::string> needed = schemas.required();
    const std::set required(needed.begin(), needed.end());
    std::vector<std::string> names;
    for (const Json* all : schemas.values("properties")) {
      for (const auto& entry : all->items()) names.push_back(entry.key());
    }
    names.insert(names.end(), needed.begin(), needed.end());

    std::vector<Member> members;
    std::set<Term> taken;
    for (const std::string& name : names) {
      if (!taken.insert(regular_.literal(name)).second) continue;
      const Sequence own =
          value(property(schemas, &name, [&](Term pattern) { return regular_.matches(pattern, name); }));
      members.push_back({regular_.matches(allowed, name) ? text(dump_json(name) + ": ") + own : grammar_.choice({}),
                         required.contains(name)});
    }
    const uint32_t least = schemas.least("minProperties");
    if (least > members.size() + 1)
      throw Error("the schema's keyword 'minProperties' is supported only up to one more than the named ones");
    const Term others = regular_.all_but(regular_.either({taken.begin(), taken.end()}));
    return listed(members, extra_property(schemas, regular_.both({allowed, others})), least,
                  schemas.most("maxProperties"));
  }

  Grammar& grammar_;
  Scalars scalars_;
  Regular& regular_;
  std::map<Schemas, Rule> rules_;
  std::vector<std::pair<const Schemas, Rule>*> pending_;
};

}  // namespace

Sequence add_schema(const Json& schema, Grammar& grammar) {
  Schemas::Document document{schema, grammar};
  return Compiler(grammar).run(Schemas(document).add(schema));
}

}  // namespace infer::grammar
