// Jinja's tests: what may follow `is`.
#include "jinja/builtin.h"
#include "jinja/loop.h"
#include "jinja/operators.h"
#include "jinja/strings.h"

namespace infer::jinja {
namespace {

template <bool (Value::*holds)() const>
Value is(const Call& call) {
  return (call.subject.*holds)();
}

template <Operator operation>
Value compares(const Call& call) {
  return operate(call.budget, operation, call.subject, call[0]);
}

Value leaves(const Call& call, const Value& divisor, int remainder) {
  return equal(call.budget, operate(call.budget, Operator::modulo, call.subject, divisor), remainder);
}

template <const Builtin* (*find)(std::string_view)>
Value names(const Call& call) {
  return call.subject.if_text() != nullptr && find(call.subject.text().view()) != nullptr;
}

Value is_callable(const Call& call) {
  const Object* object = call.subject.if_object();
  return call.subject.is_undefined() || (object != nullptr && object->is_callable());
}

Value is_sequence(const Call& call) {
  if (const Sequence* sequence = call.subject.if_sequence()) return !sequence->is_view();
  return is_iterable(call.subject) && call.subject.if_object() == nullptr;
}

/// Equal strings and numbers count as the same object, which Python leaves to chance.
Value is_same(const Call& call) {
  const Value& left = call.subject;
  const Value& right = call[0];
  if (left.is_undefined() || left.type_name() != right.type_name()) return false;
  return left.if_sequence() == right.if_sequence() && left.if_dict() == right.if_dict() &&
         equal(call.budget, left, right);
}

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& call) -> Value { return !call.subject.is_undefined(); }},
    {"undefined", "", is<&Value::is_undefined>},
    {"none", "", is<&Value::is_none>},
    {"string", "", [](const Call& call) -> Value { return call.subject.if_text() != nullptr; }},
    {"mapping", "", [](const Call& call) -> Value { return call.subject.if_dict() != nullptr; }},
    {"iterable", "",
     [](const Call& call) -> Value { return is_iterable(call.subject) || object_as<Loop>(call.subject) != nullptr; }},
    {"sequence", "", is_sequence},
    {"callable", "", is_callable},
    {"boolean", "", is<&Value::is_bool>},
    {"true", "", [](const Call& call) -> Value { return call.subject.is_bool() && call.subject.is_true(); }},
    {"false", "", [](const Call& call) -> Value { return call.subject.is_bool() && !call.subject.is_true(); }},
    {"number", "", is<&Value::is_number>},
    {"integer", "", [](const Call& call) -> Value { return call.subject.is_integer() && !call.subject.is_bool(); }},
    {"float", "", is<&Value::is_float>},
    {"odd", "", [](const Call& call) { return leaves(call, 2, 1); }},
    {"even", "", [](const Call& call) { return leaves(call, 2, 0); }},
    {"divisibleby", "num", [](const Call& call) { return leaves(call, call[0], 0); }},
    {"lower", "", [](const Call& call) -> Value { return strings::is_lower(call.budget, call.text()); }},
    {"upper", "", [](const Call& call) -> Value { return strings::is_upper(call.budget, call.text()); }},
    {"escaped", "",
     [](const Call& call) -> Value { return call.subject.if_text() != nullptr && call.text().is_markup(); }},
    {"filter", "", names<find_filter>},
    {"test", "", names<find_test>},
    {"sameas", "other", is_same},
    {"in", "seq", compares<Operator::in>},
    {"==", "other", compares<Operator::equal>},
    {"eq", "other", compares<Operator::equal>},
    {"equalto", "other", compares<Operator::equal>},
    {"!=", "other", compares<Operator::not_equal>},
    {"ne", "other", compares<Operator::not_equal>},
    {"<", "other", compares<Operator::less>},
    {"lt", "other", compares<Operator::less>},
    {"lessthan", "other", compares<Operator::less>},
    {"<=", "other", compares<Operator::less_or_equal>},
    {"le", "other", compares<Operator::less_or_equal>},
    {">", "other", compares<Operator::greater>},
    {"gt", "other", compares<Operator::greater>},
    {"greaterthan", "other", compares<Operator::greater>},
    {">=", "other", compares<Operator::greater_or_equal>},
    {"ge", "other", compares<Operator::greater_or_equal>},
};

}  // namespace

std::span<const Builtin> predicates() { return kTests; }

}  // namespace infer::jinja
