#include "jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/numbers.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

/// The methods that change their owner, which the sandbox hides.
bool is_forbidden(const Value& owner, std::string_view name) {
  if (owner.if_dict() != nullptr) return position_of_word("clear pop popitem setdefault update", name).has_value();
  return owner.type_name() == "list" && position_of_word("append clear extend insert pop remove reverse sort", name);
}

/// The attributes that Python has and this interpreter lacks, which must not pass for undefined.
bool is_unsupported(const Value& owner, std::string_view name) {
  constexpr std::string_view kOfNumbers =
      "as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag numerator real to_bytes";
  if (owner.is_number()) return position_of_word(kOfNumbers, name).has_value();
  return owner.type_name() == "range" && position_of_word("start step stop", name);
}

/// Takes time in proportion to the index, not to the text.
size_t offset_of(Budget& budget, const Text& text, int64_t index) {
  const size_t offset = unicode::offset_of(text.view(), index);
  budget.spend_on_bytes(2 * (index < 0 ? text.size() - offset : offset));
  return offset;
}

std::optional<Value> find_character(Budget& budget, const Text& text, int64_t index) {
  const size_t begin = offset_of(budget, text, index);
  const size_t end = index == -1 ? text.size() : offset_of(budget, text, index + 1);
  return begin < end ? std::optional<Value>(text.part(begin, end)) : std::nullopt;
}

std::optional<Value> find_item(Budget& budget, const Value& owner, const Value& key) {
  if (const Dict* dict = owner.if_dict()) {
    const Value* value = Dict::can_be_key(key) ? dict->find(key) : nullptr;
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (!key.is_integer()) return std::nullopt;
  if (const Text* text = owner.if_text()) return find_character(budget, *text, key.index());
  const Sequence* sequence = owner.if_sequence();
  if (sequence == nullptr || sequence->is_view()) return std::nullopt;
  const auto size = std::ssize(sequence->items());
  const int64_t index = key.index() < 0 ? key.index() + size : key.index();
  return index >= 0 && index < size ? std::optional(sequence->items()[index]) : std::nullopt;
}

Value slice_sequence(Budget& budget, const Sequence& sequence, const Value& start, const Value& stop, int64_t step) {
  const int64_t size = std::ssize(sequence.items());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, int64_t otherwise) {
    if (bound.is_none()) return otherwise;
    return std::clamp(bound.index() < 0 ? bound.index() + size : bound.index(), lowest, highest);
  };
  auto result = new_sequence(budget, sequence.is_tuple() ? Sequence::Kind::tuple : sequence.kind());
  const int64_t end = resolve(stop, step > 0 ? highest : lowest);
  for (int64_t i = resolve(start, step > 0 ? lowest : highest); step > 0 ? i < end : i > end; i += step) {
    result->add(sequence.items()[i]);
  }
  return result;
}

Text slice_text(Budget& budget, const Text& text, const Value& start, const Value& stop, int64_t step) {
  if (step == 1) {
    const size_t begin = start.is_none() ? 0 : offset_of(budget, text, start.index());
    const size_t end = stop.is_none() ? text.size() : offset_of(budget, text, stop.index());
    return text.part(begin, std::max(begin, end));
  }
  const Value characters = slice_sequence(budget, *collect(budget, text), start, stop, step);
  TextBuilder out(budget);
  for (const Value& character : characters.if_sequence()->items()) out.append(character.text());
  return out.text().as_markup(text.is_markup());
}

}  // namespace

std::optional<Value> find_attribute(Context& context, const Value& owner, const Text& name) {
  if (Object* object = owner.defined().if_object()) return object->attribute(name.view());
  if (const Builtin* method = find_method(owner, name.view())) return bind(context, *method, owner);
  if (is_forbidden(owner, name.view())) return Undefined{name, true};
  if (is_unsupported(owner, name.view())) throw Error("{} is not supported", quote(name.view()));
  if (const Sequence* group = owner.if_sequence(); group != nullptr && group->kind() == Sequence::Kind::group) {
    if (const auto position = position_of_word("grouper list", name.view())) return group->items()[*position];
  }
  return std::nullopt;
}

Value get_attribute(Context& context, const Value& owner, const Text& name) {
  if (auto attribute = find_attribute(context, owner, name)) return std::move(*attribute);
  return find_item(context.budget, owner, name).value_or(Undefined{name});
}

Value get_item(Context& context, const Value& owner, const Value& key) {
  if (auto item = find_item(context.budget, owner.defined(), key)) return std::move(*item);
  if (const Text* name = key.if_text()) return find_attribute(context, owner, *name).value_or(Undefined{*name});
  if (!key.is_integer()) return {};
  return Undefined{Text::copy(context.budget, str("{}[{}]", owner.type_name(), key.index()))};
}

Value get_slice(Budget& budget, const Value& owner, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is_none() ? 1 : step.index();
  if (stride == 0) throw Error("the step of a slice is zero");
  if (const Text* text = owner.defined().if_text()) return slice_text(budget, *text, start, stop, stride);
  const Sequence* sequence = owner.if_sequence();
  if (sequence == nullptr || sequence->is_view()) throw Error("cannot slice {}", owner.type_name());
  return slice_sequence(budget, *sequence, start, stop, stride);
}

Value index_or_name(const Text& step) {
  if (step.empty() || step.view().find_first_not_of("0123456789") != std::string_view::npos) return step;
  return *numbers::parse_integer(step.view(), 10);
}

}  // namespace infer::jinja
