// The values of a template, which behave as Python's do. All but a few Objects are immutable, as in Jinja's sandbox.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "jinja/text.h"

namespace infer::jinja {

class Dict;
class Object;
class Sequence;

/// Wide enough for every integer of JSON, signed or not. Leaving the range is an error.
using Integer = __int128;

struct None {};

/// Prints as nothing, is false and has no items; most other uses are errors.
struct Undefined {
  Text name;
  bool forbidden = false;  ///< a method that would change its list or dict
};

class Value {
 public:
  Value();  ///< undefined
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(None none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  template <std::integral Number>
  Value(Number number) : data_(Integer{number}) {}
  Value(Integer number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(Text text) : data_(std::move(text)) {}
  Value(std::shared_ptr<Sequence> sequence);
  Value(std::shared_ptr<Dict> dict);
  template <std::derived_from<Object> Kind>
  Value(std::shared_ptr<Kind> object) : data_(std::shared_ptr<Object>(std::move(object))) {
    check_depth();
  }
  Value(const char*) = delete;

  // Out of line, which keeps every file that passes values around quick to compile.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_integer() const { return is_bool() || std::holds_alternative<Integer>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  bool is_number() const { return is_integer() || is_float(); }

  /// Null if the value is something else.
  const Text* if_text() const { return std::get_if<Text>(&data_); }
  const Sequence* if_sequence() const;
  const Dict* if_dict() const;
  Object* if_object() const;

  /// These throw if the value is something else.
  Integer integer() const;
  int64_t index() const;  ///< an integer, clamped to ±2^62 so that sums of two cannot overflow
  double number() const;
  const Text& text() const;
  const Dict& dict() const;
  const Value& defined() const;

  bool is_true() const;
  std::string_view type_name() const;

  /// How many values hold one another below this one. It is bounded, and with it the recursion of destructors.
  int depth() const;

 private:
  void check_depth() const;
  [[noreturn]] void refuse(std::string_view expected) const;

  std::variant<Undefined, None, bool, Integer, double, Text, std::shared_ptr<Sequence>, std::shared_ptr<Dict>,
               std::shared_ptr<Object>>
      data_;
};

/// Filled by whoever makes it, and unchanged once it is a Value.
class Sequence {
 public:
  /// A group is the tuple (grouper, list) of the `groupby` filter; the last three are the views of a dict.
  enum class Kind { list, tuple, group, range, keys, values, items };

  Sequence(Budget& budget, Kind kind);

  void add(Value item);

  Kind kind() const { return kind_; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_tuple() const { return kind_ == Kind::tuple || kind_ == Kind::group; }
  bool is_view() const { return kind_ >= Kind::keys; }
  std::span<const Value> items() const { return items_; }
  size_t size() const { return items_.size(); }
  int depth() const { return depth_; }

 private:
  Budget::Lease lease_;
  Kind kind_;
  std::vector<Value> items_;
  int depth_ = 1;
};

std::shared_ptr<Sequence> new_sequence(Budget& budget, Sequence::Kind kind = Sequence::Kind::list);
Value make_tuple(Budget& budget, std::initializer_list<Value> items);

/// Keeps the order of insertion. Keys are strings, numbers or none.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Budget& budget);

  void set(const Value& key, Value value);
  const Value* find(const Value& key) const;

  std::span<const Entry> entries() const { return entries_; }
  size_t size() const { return entries_.size(); }
  int depth() const { return depth_; }

  /// `kind` is keys, values or items.
  Value view(Sequence::Kind kind) const;

  static bool can_be_key(const Value& value);

 private:
  struct KeyOrder {
    bool operator()(const Value& left, const Value& right) const;
  };

  Budget::Lease lease_;
  std::vector<Entry> entries_;
  std::map<Value, size_t, KeyOrder> positions_;
  int depth_ = 1;
};

std::shared_ptr<Dict> new_dict(Budget& budget);

struct Arguments;

/// Namespaces, loops, generators, and whatever can be called.
class Object : public std::enable_shared_from_this<Object> {
 public:
  Object(Budget& budget, std::string_view type_name, int depth);
  virtual ~Object() = default;

  std::string_view type_name() const { return type_name_; }
  int depth() const { return depth_; }

  virtual std::optional<Value> attribute(std::string_view name);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

 protected:
  Budget& budget() const { return lease_.budget(); }

  /// Counts memory that this object holds outside any value.
  void charge(size_t bytes) { lease_.add(bytes); }

  /// A function that keeps this object alive.
  Value method(std::function<Value(const Arguments&)> body);

 private:
  Budget::Lease lease_;
  std::string_view type_name_;
  int depth_;
};

template <class Kind>
Kind* object_as(const Value& value) {
  return dynamic_cast<Kind*>(value.if_object());
}

}  // namespace infer::jinja
