// The methods of dicts, lists and numbers.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/operators.h"

namespace infer::jinja {
namespace {

Value copy(const Call& call) { return call.subject; }

template <Sequence::Kind kind>
Value view(const Call& call) {
  return call.subject.dict().view(kind);
}

Value get(const Call& call) {
  const Value* value = call.subject.dict().find(call[0]);
  return value != nullptr ? *value : call.get(1);
}

Value from_keys(const Call& call) {
  auto dict = new_dict(call.budget);
  for (const Source next = iterate(call.budget, call[0]); const auto key = next();) dict->set(*key, call.get(1));
  return dict;
}

Value count(const Call& call) {
  const auto matches = [&](const Value& item) { return equal(call.budget, item, call[0]); };
  return std::ranges::count_if(call.subject.if_sequence()->items(), matches);
}

Value index(const Call& call) {
  const auto items = call.subject.if_sequence()->items();
  const int64_t size = std::ssize(items);
  const auto resolve = [&](int64_t bound) { return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size); };
  const int64_t stop = resolve(call.get(2, size).index());
  for (int64_t i = resolve(call.get(1, 0).index()); i < stop; ++i) {
    if (equal(call.budget, items[i], call[0])) return i;
  }
  throw Error("'index' does not find the value in the {}", call.subject.type_name());
}

Value is_whole(const Call& call) { return std::fmod(call.subject.number(), 1) == 0; }

constexpr Builtin kDictMethods[] = {
    {"copy", "", copy},
    {"fromkeys", "iterable value", from_keys},
    {"get", "key default", get},
    {"items", "", view<Sequence::Kind::items>},
    {"keys", "", view<Sequence::Kind::keys>},
    {"values", "", view<Sequence::Kind::values>},
};
constexpr Builtin kListMethods[] = {
    {"copy", "", copy}, {"count", "value", count}, {"index", "value start stop", index}};
constexpr Builtin kFloatMethods[] = {{"is_integer", "", is_whole}};

}  // namespace

std::span<const Builtin> value_methods(const Value& owner) {
  if (owner.if_dict() != nullptr) return kDictMethods;
  if (owner.is_float()) return kFloatMethods;
  const Sequence* sequence = owner.if_sequence();
  if (sequence == nullptr || sequence->is_view()) return {};
  return std::span(kListMethods).subspan(sequence->is_list() ? 0 : 1);
}

}  // namespace infer::jinja
