#include "jinja/value.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace infer::jinja {
namespace {

/// What an allocation and its bookkeeping are taken to cost, beside the items.
constexpr size_t kOverhead = 128;

template <class Kind, class Variant>
Kind* shared(const Variant& data) {
  const auto* pointer = std::get_if<std::shared_ptr<Kind>>(&data);
  return pointer != nullptr ? pointer->get() : nullptr;
}

void check_key(Budget& budget, const Value& key) {
  if (!Dict::can_be_key(key)) throw Error("a {} is not supported as a key", key.type_name());
  budget.spend_on_bytes(key.if_text() != nullptr ? key.text().size() : 0);
}

}  // namespace

Value::Value() = default;
Value::Value(std::shared_ptr<Sequence> sequence) : data_(std::move(sequence)) { check_depth(); }
Value::Value(std::shared_ptr<Dict> dict) : data_(std::move(dict)) { check_depth(); }
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value other) noexcept {
  data_ = std::move(other.data_);
  return *this;
}

const Sequence* Value::if_sequence() const { return shared<Sequence>(data_); }
const Dict* Value::if_dict() const { return shared<Dict>(data_); }
Object* Value::if_object() const { return shared<Object>(data_); }

Integer Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return is_bool() ? Integer{std::get<bool>(data_)} : std::get<Integer>(data_);
}

int64_t Value::index() const {
  constexpr Integer kLargest = (Integer{1} << 62) - 1;
  return static_cast<int64_t>(std::clamp(integer(), -kLargest, kLargest));
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_float() ? std::get<double>(data_) : static_cast<double>(integer());
}

const Text& Value::text() const {
  if (if_text() == nullptr) refuse("a string");
  return *if_text();
}

const Dict& Value::dict() const {
  if (if_dict() == nullptr) refuse("a dict");
  return *if_dict();
}

const Value& Value::defined() const {
  const auto* undefined = std::get_if<Undefined>(&data_);
  if (undefined == nullptr) return *this;
  if (undefined->name.empty()) throw Error("an undefined value is used");
  const std::string name = quote(undefined->name.view());
  if (undefined->forbidden) throw Error("{} is not allowed: a template cannot change a list or a dict", name);
  throw Error("{} is undefined", name);
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (const Text* string = if_text()) return !string->empty();
  if (const Sequence* sequence = if_sequence()) return !sequence->items().empty();
  if (const Dict* mapping = if_dict()) return !mapping->entries().empty();
  return if_object() != nullptr;
}

std::string_view Value::type_name() const {
  constexpr std::array kScalars = {"Undefined", "NoneType", "bool", "int", "float", "str"};
  constexpr std::array kSequences = {"list", "tuple", "tuple", "range", "dict_keys", "dict_values", "dict_items"};
  if (const Sequence* sequence = if_sequence()) return kSequences[static_cast<size_t>(sequence->kind())];
  if (const Object* object = if_object()) return object->type_name();
  return if_dict() != nullptr ? "dict" : kScalars[data_.index()];
}

int Value::depth() const {
  if (const Sequence* sequence = if_sequence()) return sequence->depth();
  if (const Dict* mapping = if_dict()) return mapping->depth();
  return if_object() != nullptr ? if_object()->depth() : 0;
}

void Value::check_depth() const {
  if (depth() > kDeepestValue) throw Error("a value nests more than {} deep", kDeepestValue);
}

void Value::refuse(std::string_view expected) const {
  throw Error("expected {}, found {}", expected, defined().type_name());
}

Sequence::Sequence(Budget& budget, Kind kind) : lease_(budget), kind_(kind) { lease_.add(kOverhead); }

void Sequence::add(Value item) {
  if (size() == kLongestList) throw Error("a list grows past {} items", kLongestList);
  lease_.budget().spend(1);
  lease_.add(2 * sizeof(Value));  // a vector may be half empty
  depth_ = std::max(depth_, item.depth() + 1);
  items_.push_back(std::move(item));
}

std::shared_ptr<Sequence> new_sequence(Budget& budget, Sequence::Kind kind) {
  return std::make_shared<Sequence>(budget, kind);
}

Value make_tuple(Budget& budget, std::initializer_list<Value> items) {
  auto tuple = new_sequence(budget, Sequence::Kind::tuple);
  for (const Value& item : items) tuple->add(item);
  return tuple;
}

Dict::Dict(Budget& budget) : lease_(budget) { lease_.add(kOverhead); }

void Dict::set(const Value& key, Value value) {
  check_key(lease_.budget(), key);
  depth_ = std::max(depth_, value.depth() + 1);
  if (const auto found = positions_.find(key); found != positions_.end()) {
    entries_[found->second].value = std::move(value);
    return;
  }
  lease_.add(2 * sizeof(Entry) + kOverhead);
  positions_.emplace(key, size());
  entries_.push_back({key, std::move(value)});
}

const Value* Dict::find(const Value& key) const {
  check_key(lease_.budget(), key);
  const auto found = positions_.find(key);
  return found != positions_.end() ? &entries_[found->second].value : nullptr;
}

Value Dict::view(Sequence::Kind kind) const {
  auto result = new_sequence(lease_.budget(), kind);
  for (const auto& [key, value] : entries_) {
    if (kind == Sequence::Kind::items) {
      result->add(make_tuple(lease_.budget(), {key, value}));
    } else {
      result->add(kind == Sequence::Kind::keys ? key : value);
    }
  }
  return result;
}

bool Dict::can_be_key(const Value& value) {
  return value.depth() == 0 && !(value.is_float() && std::isnan(value.number()));
}

bool Dict::KeyOrder::operator()(const Value& left, const Value& right) const {
  if (left.if_text() != nullptr && right.if_text() != nullptr) return left.text().view() < right.text().view();
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  const auto rank = [](const Value& key) { return key.is_number() ? "number" : key.type_name(); };
  return rank(left) < rank(right);
}

std::shared_ptr<Dict> new_dict(Budget& budget) { return std::make_shared<Dict>(budget); }

Object::Object(Budget& budget, std::string_view type_name, int depth)
    : lease_(budget), type_name_(type_name), depth_(depth) {
  lease_.add(2 * kOverhead);
}

std::optional<Value> Object::attribute(std::string_view /*name*/) { return std::nullopt; }

Value Object::call(const Arguments& /*arguments*/) { throw Error("a {} cannot be called", type_name_); }

}  // namespace infer::jinja
