// Looking inside a value: `a.b`, `a[b]` and `a[b:c:d]`.
#pragma once

#include "jinja/objects.h"

namespace infer::jinja {

/// A method or a member of an object, but not an entry of a dict.
std::optional<Value> find_attribute(Context& context, const Value& owner, const Text& name);

/// The attribute, else the item, else undefined. So `schema.items` is the method even if there is such a key.
Value get_attribute(Context& context, const Value& owner, const Text& name);

/// The item, else the attribute, else undefined.
Value get_item(Context& context, const Value& owner, const Value& key);

/// A bound that was left out is none.
Value get_slice(Budget& budget, const Value& owner, const Value& start, const Value& stop, const Value& step);

/// A step of a path such as "calls.0.name": an integer if it is all digits.
Value index_or_name(const Text& step);

}  // namespace infer::jinja
