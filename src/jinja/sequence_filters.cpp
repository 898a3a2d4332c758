// The filters that work on the items of a sequence.
#include "base/error.h"
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace infer::jinja {
namespace {

/// What a filter looks at in each item.
struct Key {
  Value path = None{};  ///< "function.name", an index, or none for the item itself
  bool case_sensitive = true;
  Value fallback = None{};

  Value of(Context& context, Value item) const {
    if (path.if_text() != nullptr) {
      context.budget.spend_on_bytes(path.text().size());
      const Value steps = strings::split(context.budget, path.text(), Text::borrow("."), -1, strings::Side::left);
      for (const Value& step : steps.if_sequence()->items()) item = follow(context, item, index_or_name(step.text()));
    } else if (!path.is_none()) {
      item = follow(context, item, path);
    }
    if (case_sensitive || item.if_text() == nullptr) return item;
    return strings::recase(context.budget, item.text(), strings::Casing::lower);
  }

  Value follow(Context& context, const Value& item, const Value& step) const {
    const Value inner = get_item(context, item, step);
    return inner.is_undefined() && !fallback.is_none() ? fallback : inner;
  }
};

Value generator(const Call& call, Source source) {
  return std::make_shared<Generator>(call.budget, call.subject, call.arguments, std::move(source));
}

/// `map` and `select` take any false value for an empty sequence.
Source iterate_if_true(const Call& call) {
  return iterate(call.budget, call.subject.is_true() ? call.subject : Value());
}

Arguments without_first(Arguments arguments, size_t count) {
  arguments.positional.erase(arguments.positional.begin(), arguments.positional.begin() + count);
  return arguments;
}

Value map(const Call& call) {
  std::function<Value(const Value&)> change;
  if (const Value* path = call.arguments.keyword("attribute"); path != nullptr && call.find(0) == nullptr) {
    const Value* fallback = call.arguments.keyword("default");
    if (call.arguments.keywords.size() > (fallback != nullptr ? 2 : 1)) throw Error("too many arguments for 'map'");
    const Key key{*path, true, fallback != nullptr ? *fallback : None{}};
    change = [&context = call.context, key](const Value& item) { return key.of(context, item); };
  } else {
    const Text name = call[0].text();
    change = [&context = call.context, name, rest = without_first(call.arguments, 1)](const Value& item) {
      return apply_filter(context, name.view(), item, rest);
    };
  }
  return generator(call, [next = iterate_if_true(call), change] {
    const std::optional<Value> item = next();
    return item ? change(*item) : item;
  });
}

template <bool wanted, bool by_attribute>
Value select(const Call& call) {
  constexpr size_t kTest = by_attribute ? 1 : 0;
  const Key key{by_attribute ? call[0] : None{}};
  const std::optional<Text> test = call.find(kTest) != nullptr ? std::optional(call[kTest].text()) : std::nullopt;
  const Arguments rest = test ? without_first(call.arguments, kTest + 1) : Arguments();
  return generator(call, [&context = call.context, next = iterate_if_true(call), key, test, rest] {
    while (true) {
      std::optional<Value> item = next();
      if (!item) return item;
      const Value tested = key.of(context, *item);
      if ((test ? apply_test(context, test->view(), tested, rest) : tested.is_true()) == wanted) return item;
    }
  });
}

Value unique(const Call& call) {
  const Key key{call.get(1), call.flag(0)};
  const auto seen = new_dict(call.budget);
  return generator(call, [&context = call.context, next = iterate(call.budget, call.subject), key, seen] {
    while (true) {
      std::optional<Value> item = next();
      const size_t before = seen->size();
      if (item) seen->set(key.of(context, *item), None{});
      if (!item || seen->size() > before) return item;
    }
  });
}

Value items(const Call& call) {
  if (call.subject.is_undefined()) return generator(call, iterate(call.budget, call.subject));
  return generator(call, iterate(call.budget, call.subject.dict().view(Sequence::Kind::items)));
}

Value list(const Call& call) { return collect(call.budget, call.subject); }

Value first(const Call& call) { return iterate(call.budget, call.subject)().value_or(Value()); }

Value last(const Call& call) {
  if (call.subject.if_object() != nullptr) throw Error("a {} has no last item", call.subject.type_name());
  const bool indexed = call.subject.if_text() != nullptr || call.subject.type_name() == "list";
  return get_item(call.context, indexed ? call.subject : list(call), -1);
}

Value reverse(const Call& call) {
  const bool is_text = call.subject.if_text() != nullptr;
  const Value reversed = get_slice(call.budget, is_text ? call.subject : list(call), None{}, None{}, -1);
  return is_text || call.subject.if_object() != nullptr ? reversed : generator(call, iterate(call.budget, reversed));
}

Value join_items(const Call& call) {
  const Text between = to_text(call.budget, call.get(0, Text()));
  const Key key{call.get(1)};
  TextBuilder out(call.budget);
  Text separator;
  for (const Source next = iterate(call.budget, call.subject); const auto item = next();) {
    out.append(std::exchange(separator, between));
    out.append(to_text(call.budget, key.of(call.context, *item)));
  }
  return out.text();
}

Value sum(const Call& call) {
  const Key key{call.get(0)};
  Value total = call.get(1, 0);
  if (total.if_text() != nullptr) throw Error("'sum' does not add strings; use 'join'");
  for (const Source next = iterate(call.budget, call.subject); const auto item = next();) {
    total = operate(call.budget, Operator::add, total, key.of(call.context, *item));
  }
  return total;
}

template <Operator better>
Value extreme(const Call& call) {
  const Key key{call.get(1), call.flag(0)};
  const Source next = iterate(call.budget, call.subject);
  std::optional<Value> best = next();
  while (const auto item = next()) {
    if (operate(call.budget, better, key.of(call.context, *item), key.of(call.context, *best)).is_true()) best = item;
  }
  return best.value_or(Value());
}

std::shared_ptr<Sequence> sorted(const Call& call, const Value& iterable, bool descending,
                                 const std::function<Value(const Value&)>& key_of) {
  const auto unsorted = collect(call.budget, iterable);
  const auto keys = new_sequence(call.budget);
  for (const Value& item : unsorted->items()) keys->add(key_of(item));
  auto result = new_sequence(call.budget);
  for (const size_t i : sorted_order(call.budget, keys->items(), descending)) result->add(unsorted->items()[i]);
  return result;
}

Value sort(const Call& call) {
  const Value paths = call.get(2).if_text() != nullptr
                          ? strings::split(call.budget, call[2].text(), Text::borrow(","), -1, strings::Side::left)
                          : make_tuple(call.budget, {call.get(2)});
  return sorted(call, call.subject, call.get(0, false).integer() != 0, [&](const Value& item) -> Value {
    auto keys = new_sequence(call.budget);
    for (const Value& path : paths.if_sequence()->items()) keys->add(Key{path, call.flag(1)}.of(call.context, item));
    return keys;
  });
}

Value sort_dict(const Call& call) {
  const auto by = position_of_word("key value", call.get(1, Text::borrow("key")).text().view());
  if (!by) throw Error("'dictsort' sorts by 'key' or by 'value'");
  const Key key{*by, call.flag(0)};
  return sorted(call, call.subject.dict().view(Sequence::Kind::items), call.flag(2),
                [&](const Value& item) { return key.of(call.context, item); });
}

Value group_by(const Call& call) {
  const Key key{call[0], call.flag(2), call.get(1)};
  const auto key_of = [&](const Value& item) { return key.of(call.context, item); };
  const auto all = sorted(call, call.subject, false, key_of);
  auto groups = new_sequence(call.budget);
  for (auto rest = all->items(); !rest.empty();) {
    const Value& leader = rest.front();
    auto members = new_sequence(call.budget);
    do {
      members->add(rest.front());
      rest = rest.subspan(1);
    } while (!rest.empty() && equal(call.budget, key_of(leader), key_of(rest.front())));
    auto group = new_sequence(call.budget, Sequence::Kind::group);
    group->add(Key{key.path, true, key.fallback}.of(call.context, leader));
    group->add(members);
    groups->add(group);
  }
  return groups;
}

/// Deals the items into `count` lists, taking `share(i)` for list i and filling that up to `full` if asked to.
Value deal(const Call& call, const Sequence& all, size_t count, size_t full,
           const std::function<size_t(size_t)>& share) {
  auto lists = new_sequence(call.budget);
  for (size_t i = 0, next = 0; i < count; ++i) {
    auto part = new_sequence(call.budget);
    while (part->size() < share(i) && next < all.size()) part->add(all.items()[next++]);
    while (part->size() < full && !call.get(1).is_none()) part->add(call[1]);
    lists->add(part);
  }
  return generator(call, iterate(call.budget, lists));
}

size_t positive_count(const Call& call) {
  if (call[0].index() < 1) throw Error("'{}' needs a count above zero", call.builtin.name);
  return call[0].index();
}

Value batch(const Call& call) {
  const size_t size = positive_count(call);
  const auto all = collect(call.budget, call.subject);
  return deal(call, *all, (all->size() + size - 1) / size, size, [&](size_t) { return size; });
}

Value slice(const Call& call) {
  const size_t count = positive_count(call);
  const auto all = collect(call.budget, call.subject);
  const size_t least = all->size() / count;
  return deal(call, *all, count, least + 1, [&](size_t i) { return i < all->size() % count ? least + 1 : least; });
}

constexpr Builtin kSequenceFilters[] = {
    {"batch", "linecount fill_with", batch},
    {"dictsort", "case_sensitive by reverse", sort_dict},
    {"first", "", first},
    {"groupby", "attribute default case_sensitive", group_by},
    {"items", "", items},
    {"join", "d attribute", join_items},
    {"last", "", last},
    {"list", "", list},
    {"map", "*", map},
    {"max", "case_sensitive attribute", extreme<Operator::greater>},
    {"min", "case_sensitive attribute", extreme<Operator::less>},
    {"random", "*", unsupported},
    {"reject", "*", select<false, false>},
    {"rejectattr", "*", select<false, true>},
    {"reverse", "", reverse},
    {"select", "*", select<true, false>},
    {"selectattr", "*", select<true, true>},
    {"slice", "slices fill_with", slice},
    {"sort", "reverse case_sensitive attribute", sort},
    {"sum", "attribute start", sum},
    {"unique", "case_sensitive attribute", unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace infer::jinja
