#include "jinja/objects.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/unicode.h"

namespace infer::jinja {

const Value* Arguments::keyword(std::string_view name) const {
  for (const Keyword& given : keywords) {
    if (given.name.view() == name) return &given.value;
  }
  return nullptr;
}

int Arguments::depth() const {
  int deepest = 0;
  for (const Value& value : positional) deepest = std::max(deepest, value.depth());
  for (const Keyword& given : keywords) deepest = std::max(deepest, given.value.depth());
  return deepest;
}

Value Object::method(Function::Body body) {
  auto kept = [owner = shared_from_this(), body = std::move(body)](const Arguments& arguments) {
    return body(arguments);
  };
  return std::make_shared<Function>(budget(), depth(), std::move(kept));
}

void Namespace::set(const Value& name, Value value) {
  if (name.if_text() != nullptr && name.text().view().starts_with('_')) {
    throw Error("a namespace cannot hold {}, which starts with an underscore", quote(name.text().view()));
  }
  members_->set(name, std::move(value));
}

std::optional<Value> Namespace::attribute(std::string_view name) {
  const Value* member = members_->find(Text::borrow(name));
  return member != nullptr ? std::optional(*member) : std::nullopt;
}

Generator::Generator(Budget& budget, const Value& subject, const Arguments& arguments, Source source)
    : Object(budget, "generator", std::max(subject.depth(), arguments.depth()) + 2), source_(std::move(source)) {
  charge((1 + arguments.positional.size() + arguments.keywords.size()) * sizeof(Arguments::Keyword));
}

std::optional<Value> Generator::next() {
  const Budget::Level level(budget());
  return source_();
}

Context::~Context() {
  for (const auto& each : namespaces_) each->clear();
}

std::shared_ptr<Namespace> Context::new_namespace() {
  if (namespaces_.size() >= next_sweep_) {
    for (auto& each : namespaces_) {
      if (each.use_count() == 1) each.reset();
    }
    std::erase(namespaces_, nullptr);
    next_sweep_ = 2 * namespaces_.size() + 16;
  }
  return namespaces_.emplace_back(std::make_shared<Namespace>(budget));
}

bool is_iterable(const Value& value) {
  return value.is_undefined() || value.if_text() != nullptr || value.if_sequence() != nullptr ||
         value.if_dict() != nullptr || object_as<Generator>(value) != nullptr;
}

Source iterate(Budget& budget, const Value& iterable) {
  if (!is_iterable(iterable)) throw Error("cannot iterate over {}", iterable.type_name());
  return [&budget, iterable, position = size_t{0}]() mutable -> std::optional<Value> {
    budget.spend(1);
    if (const Sequence* sequence = iterable.if_sequence()) {
      if (position < sequence->size()) return sequence->items()[position++];
    } else if (const Dict* dict = iterable.if_dict()) {
      if (position < dict->size()) return dict->entries()[position++].key;
    } else if (const Text* text = iterable.if_text(); text != nullptr && position < text->size()) {
      const unicode::Character next = unicode::character_at(text->view(), position);
      position = next.end;
      return text->part(next.begin, next.end).as_markup(false);
    } else if (auto* generator = object_as<Generator>(iterable)) {
      return generator->next();
    }
    return std::nullopt;
  };
}

std::shared_ptr<Sequence> collect(Budget& budget, const Value& iterable) {
  auto list = new_sequence(budget);
  for (const Source next = iterate(budget, iterable); auto item = next();) list->add(std::move(*item));
  return list;
}

std::shared_ptr<Sequence> unpack(Budget& budget, const Value& iterable, size_t count) {
  auto items = collect(budget, iterable);
  if (items->size() != count) throw Error("expected {} values to unpack, found {}", count, items->size());
  return items;
}

Source iterate_pairs(Budget& budget, const Value& iterable) {
  if (const Dict* dict = iterable.if_dict()) return iterate(budget, dict->view(Sequence::Kind::items));
  return [&budget, next = iterate(budget, iterable)]() -> std::optional<Value> {
    const std::optional<Value> item = next();
    return item ? std::optional<Value>(unpack(budget, *item, 2)) : std::nullopt;
  };
}

size_t length_of(Budget& budget, const Value& value) {
  if (const Sequence* sequence = value.if_sequence()) return sequence->size();
  if (const Dict* dict = value.if_dict()) return dict->size();
  if (value.is_undefined()) return 0;
  if (value.type_name() == "LoopContext") return value.if_object()->attribute("length")->index();
  if (value.if_text() == nullptr) throw Error("a {} has no length", value.type_name());
  budget.spend_on_bytes(value.text().size());
  return unicode::length(value.text().view());
}

Value call_value(const Value& callee, const Arguments& arguments) {
  Object* object = callee.defined().if_object();
  if (object == nullptr) throw Error("a {} cannot be called", callee.type_name());
  return object->call(arguments);
}

}  // namespace infer::jinja
