// Evaluates expressions in a scope.
#pragma once

#include "jinja/objects.h"
#include "jinja/syntax.h"

namespace infer::jinja {

/// The variables of the template, or of one run of a loop's body, a macro or a block. Lives on the stack.
class Scope {
 public:
  Scope(Budget& budget, const Scope* outer) : outer_(outer), variables_(budget) {}

  void set(std::string_view name, Value value) { variables_.set(Text::borrow(name), std::move(value)); }
  const Value* find(std::string_view name) const;
  /// Sets it in the scope that has it. Only lenient rendering does so.
  void replace(std::string_view name, const Value& value) const;

  /// Expires with the scope. A macro holds this, as it may be smuggled out in a namespace.
  std::weak_ptr<const Scope*> handle();

  /// The output of the block whose filters are being applied.
  Text captured;

 private:
  const Scope* outer_;
  mutable Dict variables_;
  std::shared_ptr<const Scope*> handle_;
};

class Evaluator {
 public:
  /// Keeps `line` at the operation under way.
  Evaluator(Context& context, int& line) : context_(context), budget_(context.budget), line_(line) {}

  Value evaluate(const Expression& expression, const Scope& scope);

  /// `caller` is passed under that name, unless it is undefined.
  Value call(const Expression& expression, const Scope& scope, const Value& caller = {});

  void assign(const Expression& target, const Value& value, Scope& scope);

 private:
  Value variable(const std::string& name, const Scope& scope);
  Value sequence(const Expression& expression, const Scope& scope);
  Value dict(const Expression& expression, const Scope& scope);
  Value access(const Expression& expression, const Scope& scope);
  Value builtin(const Expression& expression, const Scope& scope);
  Value sign(const Expression& expression, const Scope& scope);
  Value logic(const Expression& expression, const Scope& scope);
  Value chain(const Expression& expression, const Scope& scope);
  Arguments arguments(const Expression& expression, const Scope& scope);
  void add_keyword(Arguments& arguments, const Text& name, const Value& value);

  // For lenient rendering.
  const Value* callers_variable(std::string_view name) const;
  void replace(const Expression& place, const Value& value, const Scope& scope);
  /// Nothing unless it is a call of a list's `append` or `pop`.
  std::optional<Value> change_list(const Expression& call, const Scope& scope);

  std::vector<const Scope*> callers_;
  Context& context_;
  Budget& budget_;
  int& line_;
};

}  // namespace infer::jinja
