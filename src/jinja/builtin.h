// How filters, tests, methods and global functions are declared, found and called.
#pragma once

#include "jinja/objects.h"

namespace infer::jinja {

struct Call;

struct Builtin {
  std::string_view name;
  std::string_view parameters;  ///< their names with spaces between, or "*" for any
  Value (*run)(const Call&);
};

struct Call {
  /// The argument for a parameter, given by position or by name; null if it was left out.
  const Value* find(size_t parameter) const;
  const Value& operator[](size_t parameter) const;
  Value get(size_t parameter, const Value& otherwise = None{}) const;
  bool flag(size_t parameter) const { return get(parameter).is_true(); }

  /// The subject turned into a string, and paid for as if it were read once.
  Text text() const;

  Context& context;
  Budget& budget;
  const Builtin& builtin;
  const Value& subject;  ///< what is filtered or tested, or whose method this is
  const Arguments& arguments;
};

Value invoke(Context& context, const Builtin& builtin, const Value& subject, const Arguments& arguments);

/// The builtin as a value that can be called.
Value bind(Context& context, const Builtin& builtin, const Value& subject);

/// For what Python has and this interpreter lacks.
[[noreturn]] Value unsupported(const Call& call);

/// These give null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& owner, std::string_view name);
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

std::optional<Value> find_global(Context& context, std::string_view name);

Value apply_filter(Context& context, std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(Context& context, std::string_view name, const Value& subject, const Arguments& arguments);

/// Which of the space-separated `words` this is.
std::optional<size_t> position_of_word(std::string_view words, std::string_view word);

// The tables, each in the file of its name.
std::span<const Builtin> text_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> value_filters();
std::span<const Builtin> predicates();
std::span<const Builtin> text_methods();
std::span<const Builtin> value_methods(const Value& owner);

}  // namespace infer::jinja
