#include "jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/error.h"
#include "jinja/formatting.h"
#include "jinja/numbers.h"
#include "jinja/objects.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace infer::jinja {
namespace {

Sequence::Kind plain_kind(const Sequence& sequence) {
  return sequence.is_tuple() ? Sequence::Kind::tuple : sequence.kind();
}

bool is_list_or_tuple(const Value& value) {
  const Sequence* sequence = value.if_sequence();
  return sequence != nullptr && (sequence->is_list() || sequence->is_tuple());
}

bool are_alike(const Value& left, const Value& right) {
  return is_list_or_tuple(left) && is_list_or_tuple(right) && left.type_name() == right.type_name();
}

[[noreturn]] void refuse(std::string_view what, const Value& left, const Value& right) {
  throw Error("cannot {} {} and {}", what, left.defined().type_name(), right.defined().type_name());
}

std::partial_ordering compare_numbers(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.number() != right.number() || (left.is_float() && right.is_float())) return left.number() <=> right.number();
  // The integer may have been rounded on its way to a float.
  const auto exact = [](const Value& value) {
    return value.is_float() ? static_cast<Integer>(value.number()) : value.integer();
  };
  return exact(left) <=> exact(right);
}

std::partial_ordering compare(Budget& budget, const Value& left, const Value& right) {
  const Budget::Level level(budget);
  if (left.is_number() && right.is_number()) return compare_numbers(left, right);
  if (left.if_text() != nullptr && right.if_text() != nullptr) {
    budget.spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text().view() <=> right.text().view();
  }
  if (!are_alike(left, right)) refuse("order", left, right);
  const auto first = left.if_sequence()->items();
  const auto second = right.if_sequence()->items();
  for (size_t i = 0; i < first.size() && i < second.size(); ++i) {
    if (!equal(budget, first[i], second[i])) return compare(budget, first[i], second[i]);
  }
  return first.size() <=> second.size();
}

bool contains(Budget& budget, const Value& container, const Value& item) {
  if (const Text* text = container.if_text()) {
    budget.spend_on_bytes(text->size());
    return strings::find(text->view(), item.text().view()) != kNowhere;
  }
  if (const Dict* dict = container.if_dict()) return dict->find(item) != nullptr;
  for (const Source next = iterate(budget, container); const auto candidate = next();) {
    if (equal(budget, *candidate, item)) return true;
  }
  return false;
}

bool equal_sequences(Budget& budget, const Value& left, const Value& right) {
  const Sequence& first = *left.if_sequence();
  const Sequence& second = *right.if_sequence();
  if (&first == &second) return true;
  if (plain_kind(first) != plain_kind(second) || first.size() != second.size()) return false;
  if (first.kind() == Sequence::Kind::values)
    return false;  // Python compares these by identity, and the other views as sets
  for (size_t i = 0; i < first.size(); ++i) {
    const Value& item = first.items()[i];
    if (!(first.is_view() ? contains(budget, right, item) : equal(budget, item, second.items()[i]))) return false;
  }
  return true;
}

bool equal_dicts(Budget& budget, const Dict& left, const Dict& right) {
  if (&left == &right) return true;
  return left.size() == right.size() && std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(budget, entry.value, *other);
         });
}

Value add_texts(Budget& budget, const Text& left, const Text& right) {
  if (!left.is_markup() && !right.is_markup()) return left.followed_by(budget, right);
  return strings::escape(budget, left).followed_by(budget, strings::escape(budget, right)).as_markup();
}

Value add_sequences(Budget& budget, const Sequence& left, const Sequence& right) {
  auto sum = new_sequence(budget, plain_kind(left));
  for (const Value& item : left.items()) sum->add(item);
  for (const Value& item : right.items()) sum->add(item);
  return sum;
}

Value repeat(Budget& budget, const Value& value, int64_t count) {
  if (const Text* text = value.if_text()) {
    TextBuilder out(budget);
    out.repeat(*text, std::max<int64_t>(count, 0));
    return out.text().as_markup(text->is_markup());
  }
  const Sequence& sequence = *value.if_sequence();
  auto result = new_sequence(budget, plain_kind(sequence));
  for (; count > 0 && !sequence.items().empty(); --count) {
    for (const Value& item : sequence.items()) result->add(item);
  }
  return result;
}

Value arithmetic(Budget& budget, Operator operation, const Value& left, const Value& right) {
  static_assert(static_cast<int>(Operator::power) == static_cast<int>(numbers::Arithmetic::power));
  if (left.is_number() && right.is_number()) {
    return numbers::compute(static_cast<numbers::Arithmetic>(operation), left, right);
  }
  if (operation == Operator::add) {
    if (left.if_text() != nullptr && right.if_text() != nullptr) return add_texts(budget, left.text(), right.text());
    if (are_alike(left, right)) return add_sequences(budget, *left.if_sequence(), *right.if_sequence());
  } else if (operation == Operator::multiply) {
    const auto repeats = [](const Value& value) { return value.if_text() != nullptr || is_list_or_tuple(value); };
    if (repeats(left) && right.is_integer()) return repeat(budget, left, right.index());
    if (repeats(right) && left.is_integer()) return repeat(budget, right, left.index());
  } else if (operation == Operator::modulo && left.if_text() != nullptr) {
    return format_with_percent(budget, left.text(), right);
  }
  refuse(str("apply '{}' to", kOperatorSpellings[static_cast<size_t>(operation)]), left, right);
}

}  // namespace

Value operate(Budget& budget, Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::concatenate: return to_text(budget, left).followed_by(budget, to_text(budget, right));
    case Operator::equal: return equal(budget, left, right);
    case Operator::not_equal: return !equal(budget, left, right);
    case Operator::less: return less(budget, left, right);
    case Operator::less_or_equal: return std::is_lteq(compare(budget, left, right));
    case Operator::greater: return less(budget, right, left);
    case Operator::greater_or_equal: return std::is_gteq(compare(budget, left, right));
    case Operator::in: return contains(budget, right, left);
    case Operator::not_in: return !contains(budget, right, left);
    default: return arithmetic(budget, operation, left, right);
  }
}

bool equal(Budget& budget, const Value& left, const Value& right) {
  const Budget::Level level(budget);
  if (left.if_text() != nullptr && right.if_text() != nullptr) {
    return left.text().size() == right.text().size() && std::is_eq(compare(budget, left, right));
  }
  if (left.is_number() && right.is_number()) return std::is_eq(compare_numbers(left, right));
  if (left.if_sequence() != nullptr && right.if_sequence() != nullptr) return equal_sequences(budget, left, right);
  if (left.if_dict() != nullptr && right.if_dict() != nullptr) return equal_dicts(budget, left.dict(), right.dict());
  if (left.if_object() != nullptr) return left.if_object() == right.if_object();
  return (left.is_none() && right.is_none()) || (left.is_undefined() && right.is_undefined());
}

bool less(Budget& budget, const Value& left, const Value& right) { return std::is_lt(compare(budget, left, right)); }

std::vector<size_t> sorted_order(Budget& budget, std::span<const Value> keys, bool descending) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t first, size_t second) {
    const std::partial_ordering ordering = compare(budget, keys[first], keys[second]);
    if (ordering == std::partial_ordering::unordered) throw Error("cannot sort nan");
    return descending ? std::is_gt(ordering) : std::is_lt(ordering);
  });
  return order;
}

}  // namespace infer::jinja
