#include "jinja/evaluator.h"

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/builtin.h"

namespace infer::jinja {
namespace {

/// The arguments of the calls under way are outside the memory budget.
void check_count(const Arguments& arguments) {
  if (arguments.positional.size() + arguments.keywords.size() > kMostArguments) {
    throw Error("a call has more than {} arguments", kMostArguments);
  }
}

}  // namespace

const Value* Scope::find(std::string_view name) const {
  const Value key = Text::borrow(name);
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const Value* value = scope->variables_.find(key)) return value;
  }
  return nullptr;
}

std::weak_ptr<const Scope*> Scope::handle() {
  if (!handle_) handle_ = std::make_shared<const Scope*>(this);
  return handle_;
}

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const Budget::Level level(budget_);
  switch (expression.kind) {
    case Expression::Kind::constant: return expression.constant;
    case Expression::Kind::string: return Text::borrow(expression.text);
    case Expression::Kind::variable: return variable(expression.text, scope);
    case Expression::Kind::captured: return scope.captured;
    case Expression::Kind::list:
    case Expression::Kind::tuple: return sequence(expression, scope);
    case Expression::Kind::dict: return dict(expression, scope);
    case Expression::Kind::attribute:
    case Expression::Kind::item:
    case Expression::Kind::slice: return access(expression, scope);
    case Expression::Kind::call: return call(expression, scope);
    case Expression::Kind::filter:
    case Expression::Kind::test: return builtin(expression, scope);
    case Expression::Kind::negative:
    case Expression::Kind::positive: return sign(expression, scope);
    case Expression::Kind::logical_not:
    case Expression::Kind::logical_and:
    case Expression::Kind::logical_or:
    case Expression::Kind::conditional: return logic(expression, scope);
    case Expression::Kind::operation:
    case Expression::Kind::comparison: return chain(expression, scope);
    case Expression::Kind::keyword:
    case Expression::Kind::spread:
    case Expression::Kind::spread_keywords: break;
  }
  return evaluate(expression.operands[0], scope);
}

Value Evaluator::variable(const std::string& name, const Scope& scope) {
  if (const Value* value = scope.find(name)) return *value;
  if (const Value* value = context_.is_lenient ? callers_variable(name) : nullptr) return *value;
  return find_global(context_, name).value_or(Undefined{Text::borrow(name)});
}

Value Evaluator::sequence(const Expression& expression, const Scope& scope) {
  auto items =
      new_sequence(budget_, expression.kind == Expression::Kind::list ? Sequence::Kind::list : Sequence::Kind::tuple);
  for (const Expression& item : expression.operands) items->add(evaluate(item, scope));
  return items;
}

Value Evaluator::dict(const Expression& expression, const Scope& scope) {
  auto entries = new_dict(budget_);
  for (size_t i = 0; i < expression.operands.size(); i += 2) {
    const Value key = evaluate(expression.operands[i], scope);
    entries->set(key, evaluate(expression.operands[i + 1], scope));
  }
  return entries;
}

Value Evaluator::access(const Expression& expression, const Scope& scope) {
  const Value owner = evaluate(expression.operands[0], scope);
  const std::vector<Value> keys = arguments(expression, scope).positional;
  if (expression.kind == Expression::Kind::attribute)
    return get_attribute(context_, owner, Text::borrow(expression.text));
  if (expression.kind == Expression::Kind::item) return get_item(context_, owner, keys[0]);
  return get_slice(budget_, owner, keys[0], keys[1], keys[2]);
}

Value Evaluator::call(const Expression& expression, const Scope& scope, const Value& caller) {
  if (std::optional<Value> result = context_.is_lenient ? change_list(expression, scope) : std::nullopt) return *result;
  const Value callee = evaluate(expression.operands[0], scope);
  Arguments given = arguments(expression, scope);
  if (!caller.is_undefined()) add_keyword(given, Text::borrow("caller"), caller);
  callers_.push_back(&scope);  // an error ends the rendering, so it need not be taken off then
  Value result = call_value(callee, given);
  callers_.pop_back();
  return result;
}

Value Evaluator::builtin(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Arguments given = arguments(expression, scope);
  if (expression.kind == Expression::Kind::test) return apply_test(context_, expression.text, subject, given);
  return apply_filter(context_, expression.text, subject, given);
}

Value Evaluator::sign(const Expression& expression, const Scope& scope) {
  const Value number = evaluate(expression.operands[0], scope);
  line_ = expression.line;
  const int factor = expression.kind == Expression::Kind::negative ? -1 : 1;
  return number.is_integer() ? Value(factor * number.integer()) : Value(factor * number.number());
}

Value Evaluator::logic(const Expression& expression, const Scope& scope) {
  const auto& operands = expression.operands;
  if (expression.kind == Expression::Kind::conditional) {
    if (evaluate(operands[1], scope).is_true()) return evaluate(operands[0], scope);
    return operands.size() > 2 ? evaluate(operands[2], scope) : Value();
  }
  const Value left = evaluate(operands[0], scope);
  if (expression.kind == Expression::Kind::logical_not) return !left.is_true();
  return left.is_true() == (expression.kind == Expression::Kind::logical_or) ? left : evaluate(operands[1], scope);
}

Value Evaluator::chain(const Expression& expression, const Scope& scope) {
  const bool compares = expression.kind == Expression::Kind::comparison;
  Value left = evaluate(expression.operands[0], scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    line_ = expression.operands[i + 1].line;
    Value result = operate(budget_, expression.operators[i], left, right);
    if (compares && !result.is_true()) return false;
    left = std::move(compares ? right : result);
  }
  return compares ? Value(true) : left;
}

/// All operands but the first.
Arguments Evaluator::arguments(const Expression& expression, const Scope& scope) {
  Arguments given;
  for (const Expression& operand : std::span(expression.operands).subspan(1)) {
    Value value = evaluate(operand, scope);
    if (operand.kind == Expression::Kind::keyword) {
      add_keyword(given, Text::borrow(operand.text), value);
    } else if (operand.kind == Expression::Kind::spread_keywords) {
      for (const auto& entry : value.dict().entries()) add_keyword(given, entry.key.text(), entry.value);
    } else if (operand.kind == Expression::Kind::spread) {
      const auto items = collect(budget_, value);
      given.positional.insert(given.positional.end(), items->items().begin(), items->items().end());
    } else {
      given.positional.push_back(std::move(value));
    }
    check_count(given);
  }
  line_ = expression.line;
  return given;
}

void Evaluator::add_keyword(Arguments& arguments, const Text& name, const Value& value) {
  budget_.spend_on_bytes(arguments.keywords.size() * name.size());
  if (arguments.keyword(name.view()) != nullptr) throw Error("the argument {} is given twice", quote(name.view()));
  arguments.keywords.push_back({name, value});
  check_count(arguments);
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  const Budget::Level level(budget_);
  line_ = target.line;
  if (target.kind == Expression::Kind::variable) return scope.set(target.text, value);
  if (target.kind == Expression::Kind::tuple) {
    const auto items = unpack(budget_, value, target.operands.size());
    for (size_t i = 0; i < items->size(); ++i) assign(target.operands[i], items->items()[i], scope);
    return;
  }
  const Value owner = evaluate(target.operands[0], scope);
  if (context_.is_lenient && owner.if_dict() != nullptr) return replace(target, value, scope);
  auto* names = object_as<Namespace>(owner);
  if (names == nullptr)
    throw Error("{} is not a namespace, so it cannot be assigned into", quote(target.operands[0].text));
  names->set(Text::borrow(target.text), value);
}

}  // namespace infer::jinja
