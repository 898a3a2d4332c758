// Namespaces, functions and generators, and the Context that one rendering shares.
#pragma once

#include <functional>

#include "jinja/clock.h"
#include "jinja/value.h"

namespace infer::jinja {

struct Arguments {
  struct Keyword {
    Text name;
    Value value;
  };

  const Value* keyword(std::string_view name) const;
  int depth() const;

  std::vector<Value> positional;
  std::vector<Keyword> keywords;
};

/// The one value that can be assigned into, and so the one way to build a cycle. Context::new_namespace makes it.
class Namespace final : public Object {
 public:
  explicit Namespace(Budget& budget) : Object(budget, "Namespace", 1), members_(new_dict(budget)) {}

  void set(const Value& name, Value value);
  void clear() { members_.reset(); }
  const Dict& members() const { return *members_; }
  std::optional<Value> attribute(std::string_view name) override;

 private:
  std::shared_ptr<Dict> members_;
};

class Function final : public Object {
 public:
  using Body = std::function<Value(const Arguments&)>;

  /// `held` is the depth of the deepest value that `body` holds.
  Function(Budget& budget, int held, Body body) : Object(budget, "function", held + 1), body_(std::move(body)) {}

  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  Body body_;
};

/// Gives the next item at each call, and then nothing.
using Source = std::function<std::optional<Value>()>;

/// What `map`, `select` and their kin return. As in Python it is lazy, always true, and can be read only once.
class Generator final : public Object {
 public:
  /// `source` holds the subject and the arguments of the filter that made it.
  Generator(Budget& budget, const Value& subject, const Arguments& arguments, Source source);

  std::optional<Value> next();

 private:
  Source source_;
};

class Context {
 public:
  Context(Limits limits, Clock time) : budget(limits), clock(time) {}
  ~Context();

  std::shared_ptr<Namespace> new_namespace();

  Budget budget;
  const Clock clock;
  bool is_lenient = false;  ///< see lenient.cpp

 private:
  /// Holding them all lets the destructor break cycles, and keeps a chain of them from being destroyed recursively.
  std::vector<std::shared_ptr<Namespace>> namespaces_;
  size_t next_sweep_ = 0;
};

bool is_iterable(const Value& value);

/// The items of a sequence or generator, the keys of a dict, or the characters of a string.
Source iterate(Budget& budget, const Value& iterable);

/// The same items, all at once.
std::shared_ptr<Sequence> collect(Budget& budget, const Value& iterable);

/// The same, if there are exactly `count`.
std::shared_ptr<Sequence> unpack(Budget& budget, const Value& iterable, size_t count);

/// The entries of a dict, or the items of anything else, each as a sequence of two.
Source iterate_pairs(Budget& budget, const Value& iterable);

size_t length_of(Budget& budget, const Value& value);

Value call_value(const Value& callee, const Arguments& arguments);

}  // namespace infer::jinja
