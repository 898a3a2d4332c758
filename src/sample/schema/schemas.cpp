#include "sample/schema/schemas.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>
#include <span>

#include "base/error.h"
#include "base/percent.h"

namespace infer::grammar {
namespace {

bool is_any(const Json& /*value*/) { return true; }
bool is_text(const Json& value) { return value.is_string(); }
bool is_flag(const Json& value) { return value.is_boolean(); }
bool is_list(const Json& value) { return value.is_array(); }
bool is_number(const Json& value) { return value.is_number(); }
bool is_object(const Json& value) { return value.is_object(); }
bool is_branches(const Json& value) { return value.is_array() && !value.empty(); }
bool is_count(const Json& value) { return type_of(value) == kInteger && value >= 0; }
bool is_divisor(const Json& value) { return is_count(value) && value > 0 && value <= 10'000; }
bool is_texts(const Json& value) { return value.is_array() && std::all_of(value.begin(), value.end(), is_text); }
bool is_everything(const Json& value) { return value == true || value == Json::object(); }

uint8_t type_named(const Json& name) {
  static const std::map<Json, uint8_t> kTypes = {{"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger},
                                                 {"number", kNumber}, {"string", kString},   {"array", kArray},
                                                 {"object", kObject}};
  return kTypes.contains(name) ? kTypes.at(name) : 0;
}

// A JSON value that is no list runs over itself.
bool is_types(const Json& value) {
  constexpr size_t kMostTypes = 7;  // a list names none twice
  return !value.is_object() && value.size() <= kMostTypes && std::all_of(value.begin(), value.end(), type_named);
}

struct Keyword {
  std::string_view name;
  bool (*is_enforced)(const Json& value) = is_any;
  uint8_t about = 0;
};

// clang-format off
constexpr Keyword kKeywords[] = {
    {"type", is_types}, {"enum", is_list}, {"const"}, {"$ref", is_text}, {"not", is_everything},
    {"allOf", is_branches}, {"anyOf", is_branches}, {"oneOf", is_branches},
    {"minimum", is_number, kNumber}, {"maximum", is_number, kNumber}, {"multipleOf", is_divisor, kNumber},
    {"exclusiveMinimum", is_number, kNumber}, {"exclusiveMaximum", is_number, kNumber},
    {"minLength", is_count, kString}, {"maxLength", is_count, kString},
    {"pattern", is_text, kString}, {"format", is_text, kString},
    {"items", is_any, kArray}, {"prefixItems", is_list, kArray}, {"additionalItems", is_any, kArray},
    {"minItems", is_count, kArray}, {"maxItems", is_count, kArray}, {"uniqueItems", is_flag, kArray},
    {"properties", is_object, kObject}, {"required", is_texts, kObject}, {"additionalProperties", is_any, kObject},
    {"patternProperties", is_object, kObject}, {"propertyNames", is_any, kObject},
    {"minProperties", is_count, kObject}, {"maxProperties", is_count, kObject},
    // These ask nothing of a value.
    {"$schema"}, {"$id"}, {"id"}, {"$comment"}, {"$defs"}, {"definitions"}, {"title"}, {"description"}, {"default"},
    {"examples"}, {"example"}, {"nullable"}, {"deprecated"}, {"readOnly"}, {"writeOnly"}, {"discriminator"}};
// clang-format on

const Keyword* keyword_named(std::string_view name) {
  const Keyword* found = std::ranges::find(kKeywords, name, &Keyword::name);
  return found == std::end(kKeywords) ? nullptr : found;
}

void check_keywords(const Json& schema) {
  if (schema.is_boolean()) return;
  if (!schema.is_object()) throw Error("{} stands where a schema should", quote(dump_json(schema)));
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    if (name == "contentEncoding" && schema.contains("pattern") && schema.value("format", Json()) == value)
      continue;  // as Zod writes base64
    const Keyword* keyword = keyword_named(name);
    if (keyword == nullptr) throw Error("the schema's keyword {} is not supported", quote(name));
    if (!keyword->is_enforced(value))
      throw Error("the schema's keyword '{}' is not supported with the value {}", name, quote(dump_json(value)));
  }
  // A large object keeps its repeated keys, and each search would pass them all. The one more is contentEncoding.
  if (schema.size() > std::size(kKeywords) + 1) throw Error("the schema has a keyword twice in one object");
}

/// The same for values that JSON Schema takes as equal, whatever the order of their keys or the form of their numbers.
std::string form_of(const Json& value) {
  if (value.is_number_float() && type_of(value) == kInteger) {
    if (std::abs(value.get<double>()) >= 0x1p63)
      throw Error("the schema's constant {} is too large to be kept exactly", dump_json(value));
    return std::to_string(value.get<int64_t>());
  }
  if (!value.is_structured()) return dump_json(value);
  std::vector<std::string> members;
  for (const auto& member : value.items()) members.push_back(dump_json(member.key()) + form_of(member.value()));
  std::ranges::sort(members);
  return str("{}({})", value.type_name(), join(members, ","));
}

uint32_t count_of(const Json* value) {
  return static_cast<uint32_t>(std::min<double>(value->get<double>(), kUnbounded));
}

}  // namespace

uint8_t type_of(const Json& value) {
  if (value.is_number()) return std::trunc(value.get<double>()) == value.get<double>() ? kInteger : kFraction;
  return value.is_null()      ? kNull
         : value.is_boolean() ? kBoolean
         : value.is_string()  ? kString
         : value.is_array()   ? kArray
                              : kObject;
}

const Json& Schemas::target_of(const std::string& reference) const {
  spend(4 * reference.size());
  try {
    if (reference.starts_with('#')) {
      const Json::json_pointer pointer(percent_decoded(reference.substr(1)));
      spend(document_->root.at(pointer.parent_pointer()).size());
      return document_->root.at(pointer);
    }
  } catch (const Json::exception&) {  // said below
  }
  throw Error("the $ref {} leads to no place in this schema", quote(reference));
}

Schemas& Schemas::add(const Json& schema) {
  constexpr size_t kWorkOfAPart = 50;
  for (std::vector<const Json*> pending = {&schema}; !pending.empty();) {
    const Json& part = *pending.back();
    pending.pop_back();
    spend(kWorkOfAPart * (1 + parts_.size()));
    if (std::ranges::count(parts_, &part) > 0 || is_everything(part)) continue;
    check_keywords(part);
    if (part.contains("required")) spend(10 * part["required"].size());
    if (part.contains("$id") && &part != &document_->root)
      throw Error("the schema's keyword '$id' is supported only at its top");
    parts_.push_back(&part);
    if (part.contains("$ref")) pending.push_back(&target_of(part["$ref"]));
    for (size_t i = part.contains("allOf") ? part["allOf"].size() : 0; i-- > 0;) pending.push_back(&part["allOf"][i]);
  }
  return *this;
}

std::vector<const Json*> Schemas::values(std::string_view keyword) const {
  std::vector<const Json*> found;
  for (const Json* part : parts_) {
    if (const auto value = part->find(keyword); value != part->end()) spend(found.emplace_back(&*value)->size());
  }
  return found;
}

uint32_t Schemas::least(std::string_view keyword) const {
  uint32_t count = 0;
  for (const Json* value : values(keyword)) count = std::max(count, count_of(value));
  return count;
}

uint32_t Schemas::most(std::string_view keyword) const {
  uint32_t count = kUnbounded;
  for (const Json* value : values(keyword)) count = std::min(count, count_of(value));
  return count;
}

uint8_t Schemas::types() const {
  if (has("not") || std::ranges::any_of(parts_, [](const Json* part) { return *part == false; })) return 0;
  uint8_t all = kAllTypes;
  for (const Json* names : values("type")) {
    uint8_t own = 0;
    for (const Json& name : *names) own |= type_named(name);
    all &= own;
  }
  return all;
}

uint8_t Schemas::described_types() const {
  uint8_t all = 0;
  for (const Keyword& keyword : kKeywords) all |= keyword.about != 0 && has(keyword.name) ? keyword.about : 0;
  return all;
}

std::optional<std::vector<Json>> Schemas::constants() const {
  std::optional<std::vector<Json>> left;
  const auto keep = [&](std::span<const Json> allowed) {
    std::set<std::string> forms;
    std::vector<Json> distinct;
    for (const Json& value : allowed) {
      if (forms.insert(form_of(value)).second) distinct.push_back(value);
    }
    for (const std::string& form : forms) spend(100 + 10 * form.size());
    if (left) std::erase_if(*left, [&](const Json& value) { return !forms.contains(form_of(value)); });
    if (!left) left = std::move(distinct);
  };
  for (const Json* list : values("enum")) keep(list->get_ref<const Json::array_t&>());
  for (const Json* value : values("const")) keep({value, 1});
  return left;
}

const Json* Schemas::declared(const Json& part, const std::string& name) const {
  if (!part.contains("properties")) return nullptr;
  const Json& all = part["properties"];
  spend(all.size());
  const auto found = all.find(name);
  return found == all.end() ? nullptr : &*found;
}

std::vector<std::string> Schemas::required() const {
  std::vector<std::string> names;
  for (const Json* list : values("required")) names.insert(names.end(), list->begin(), list->end());
  return names;
}

std::vector<Schemas> Schemas::split(const Json** list) const {
  for (const char* keyword : {"anyOf", "oneOf"}) {
    for (const Json* open : values(keyword)) {
      if (std::ranges::count(decided_, open) > 0) continue;
      std::vector<Schemas> all;
      for (const Json& branch : *open) all.emplace_back(*this).add(branch).decided_.push_back(open);
      if (list != nullptr) *list = open;
      return all;
    }
  }
  return {};
}

/// Only what `properties` says of it, which is enough to tell branches apart.
Schemas Schemas::property(const std::string& name) const {
  Schemas result = none();
  for (const Json* part : parts_) {
    if (const Json* schema = declared(*part, name)) result.add(*schema);
  }
  return result;
}

/// Whether no value can satisfy both, as far as types, constants and required properties show.
bool Schemas::excludes(const Schemas& other, size_t depth) const {
  constexpr size_t kDeepest = 6;
  const uint8_t shared = types() & other.types();
  if (shared == 0 || depth > kDeepest) return shared == 0;
  Schemas both = *this;
  for (const Json* part : other.parts_) both.add(*part);
  if (const auto left = both.constants())
    return std::ranges::none_of(*left, [&](const Json& value) { return (type_of(value) & shared) != 0; });
  for (const auto& [a, b] : {std::pair{this, &other}, {&other, this}}) {
    const std::vector<Schemas> all = a->split();
    const auto is_apart = [depth, rest = b](const Schemas& each) { return each.excludes(*rest, depth + 1); };
    if (!all.empty()) return std::ranges::all_of(all, is_apart);
  }
  return shared == kObject && std::ranges::any_of(both.required(), [&](const std::string& name) {
           return property(name).excludes(other.property(name), depth + 1);
         });
}

std::vector<Schemas> Schemas::branches() const {
  const Json* list = nullptr;
  std::vector<Schemas> all = split(&list);
  for (size_t i = 0; i < all.size() && std::ranges::count(values("oneOf"), list) > 0; ++i) {
    for (size_t before = 0; before < i; ++before) {
      if (all[i].excludes(all[before], 0)) continue;
      throw Error(
          "the schema's keyword 'oneOf' is supported only if types or constants tell its branches apart; use anyOf");
    }
  }
  return all;
}

}  // namespace infer::grammar
