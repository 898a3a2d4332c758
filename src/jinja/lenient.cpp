// What llama.cpp's interpreter allows and Jinja does not. Some published templates were only ever run there.
// Values stay immutable: a change makes a copy, which takes the place of the variable or the namespace's member.
#include "base/error.h"
#include "jinja/evaluator.h"

namespace infer::jinja {

void Scope::replace(std::string_view name, const Value& value) const {
  const Value key = Text::borrow(name);
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (scope->variables_.find(key) != nullptr) return scope->variables_.set(key, value);
  }
}

const Value* Evaluator::callers_variable(std::string_view name) const {
  for (size_t i = callers_.size(); i-- > 0;) {
    if (const Value* value = callers_[i]->find(name)) return value;
  }
  return nullptr;
}

void Evaluator::replace(const Expression& place, const Value& value, const Scope& scope) {
  if (place.kind == Expression::Kind::variable) return scope.replace(place.text, value);
  if (place.kind != Expression::Kind::attribute) throw Error("only a variable or an attribute can be changed");
  const Value owner = evaluate(place.operands[0], scope);
  if (auto* names = object_as<Namespace>(owner)) return names->set(Text::borrow(place.text), value);
  auto changed = new_dict(budget_);
  for (const Dict::Entry& entry : owner.dict().entries()) changed->set(entry.key, entry.value);
  changed->set(Text::borrow(place.text), value);
  replace(place.operands[0], changed, scope);
}

std::optional<Value> Evaluator::change_list(const Expression& call, const Scope& scope) {
  const Expression& method = call.operands[0];
  if (method.kind != Expression::Kind::attribute || (method.text != "append" && method.text != "pop"))
    return std::nullopt;
  const Value list = evaluate(method.operands[0], scope);
  if (list.if_sequence() == nullptr) return std::nullopt;
  const std::vector<Value> given = arguments(call, scope).positional;
  std::vector<Value> items(list.if_sequence()->items().begin(), list.if_sequence()->items().end());
  Value result = None{};
  if (method.text == "append") {
    if (given.size() != 1) throw Error("'append' takes one argument");
    items.push_back(given[0]);
  } else {
    int64_t place = given.empty() ? -1 : given[0].index();
    place += place < 0 ? std::ssize(items) : 0;
    if (place < 0 || place >= std::ssize(items)) throw Error("'pop' finds no such item");
    result = items[place];
    items.erase(items.begin() + place);
  }
  auto changed = new_sequence(budget_);
  for (Value& item : items) changed->add(std::move(item));
  replace(method.operands[0], changed, scope);
  return result;
}

}  // namespace infer::jinja
