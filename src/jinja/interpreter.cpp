#include "jinja/interpreter.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/evaluator.h"
#include "jinja/loop.h"
#include "jinja/printing.h"

namespace infer::jinja {
namespace {

enum class Flow { onward, break_loop, continue_loop };

class Macro final : public Object {
 public:
  Macro(Budget& budget, const Statement& definition, Function::Body body)
      : Object(budget, "Macro", 1), definition_(definition), body_(std::move(body)) {}

  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

  std::optional<Value> attribute(std::string_view name) override {
    if (name == "name")
      return definition_.kind == Statement::Kind::macro ? Value(Text::borrow(definition_.name)) : None{};
    if (name == "caller") return definition_.uses_caller;
    if (name == "catch_varargs") return definition_.uses_varargs;
    if (name == "catch_kwargs") return definition_.uses_kwargs;
    if (name != "arguments") return std::nullopt;
    auto names = new_sequence(budget(), Sequence::Kind::tuple);
    for (const Binding& parameter : definition_.bindings) names->add(Text::borrow(parameter.target.text));
    return names;
  }

 private:
  const Statement& definition_;
  Function::Body body_;
};

class Interpreter {
 public:
  Interpreter(Context& context, int& line)
      : context_(context), budget_(context.budget), evaluator_(context, line), line_(line) {}

  /// Runs a block whose scope is new.
  Flow enter(const Block& block, Scope& scope, TextBuilder& out) {
    for (const std::string& name : block.hidden) scope.set(name, Undefined{Text::borrow(name)});
    return run(block, scope, out);
  }

 private:
  Flow run(const Block& block, Scope& scope, TextBuilder& out) {
    const Budget::Level level(budget_);
    for (const Statement& statement : block.statements) {
      line_ = statement.line;
      if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Statement& statement, Scope& scope, TextBuilder& out) {
    switch (statement.kind) {
      case Statement::Kind::output: write(*statement.value, scope, out); break;
      case Statement::Kind::assign: bind(statement.bindings[0], scope, scope); break;
      case Statement::Kind::assign_block:
      case Statement::Kind::filter_block: return run_captured(statement, scope, out);
      case Statement::Kind::choice: return run(chosen(statement, scope), scope, out);
      case Statement::Kind::branch: return run(statement.body, scope, out);
      case Statement::Kind::for_loop:
        return run_loop(statement, evaluate(*statement.bindings[0].value, scope), 0, scope, out);
      case Statement::Kind::with_block: return run_with(statement, scope, out);
      case Statement::Kind::macro: scope.set(statement.name, define(statement, scope)); break;
      case Statement::Kind::call_block: run_call(statement, scope, out); break;
      case Statement::Kind::break_loop: return Flow::break_loop;
      case Statement::Kind::continue_loop: return Flow::continue_loop;
    }
    return Flow::onward;
  }

  Value evaluate(const Expression& expression, const Scope& scope) { return evaluator_.evaluate(expression, scope); }

  void write(const Expression& expression, const Scope& scope, TextBuilder& out) {
    out.append(to_text(budget_, evaluate(expression, scope)));
  }

  void bind(const Binding& binding, const Scope& from, Scope& into) {
    evaluator_.assign(binding.target, evaluate(*binding.value, from), into);
  }

  const Block& chosen(const Statement& choice, const Scope& scope) {
    for (const Statement& branch : choice.body.statements) {
      if (evaluate(*branch.condition, scope).is_true()) return branch.body;
    }
    return choice.otherwise;
  }

  Flow run_with(const Statement& statement, const Scope& scope, TextBuilder& out) {
    Scope inner(budget_, &scope);
    for (const Binding& binding : statement.bindings) bind(binding, scope, inner);
    return enter(statement.body, inner, out);
  }

  Flow run_captured(const Statement& statement, Scope& scope, TextBuilder& out) {
    Scope inner(budget_, &scope);
    TextBuilder captured(budget_);
    if (const Flow flow = enter(statement.body, inner, captured); flow != Flow::onward) return flow;
    inner.captured = captured.text();
    if (statement.kind == Statement::Kind::assign_block) {
      bind(statement.bindings[0], inner, scope);
    } else {
      out.append(evaluate(*statement.value, inner).text());
    }
    return Flow::onward;
  }

  void run_call(const Statement& statement, Scope& scope, TextBuilder& out) {
    out.append(evaluator_.call(*statement.value, scope, define(statement, scope)).text());
  }

  /// The items that pass the loop's condition.
  Source items_of(const Statement& statement, const Value& iterable, const Scope& scope) {
    Source next = iterate(budget_, iterable);
    if (!statement.condition) return next;
    return [this, &statement, &scope, next = std::move(next)] {
      while (true) {
        std::optional<Value> item = next();
        if (!item) return item;
        Scope inner(budget_, &scope);
        evaluator_.assign(statement.bindings[0].target, *item, inner);
        if (evaluate(*statement.condition, inner).is_true()) return item;
      }
    };
  }

  std::shared_ptr<Loop> start_loop(const Statement& statement, const Value& iterable, int level, const Scope& scope) {
    Function::Body recurse;
    if (statement.recursive) {
      recurse = [this, &statement, &scope, level](const Arguments& arguments) {
        TextBuilder out(budget_);
        run_loop(statement, arguments.positional[0], level + 1, scope, out);
        return out.text();
      };
    }
    return std::make_shared<Loop>(context_, iterable.depth(), items_of(statement, iterable, scope), recurse, level);
  }

  Flow run_loop(const Statement& statement, const Value& iterable, int level, const Scope& scope, TextBuilder& out) {
    const Budget::Level nested(budget_);
    const std::shared_ptr<Loop> loop = start_loop(statement, iterable, level, scope);
    const Loop::Finisher finisher{*loop};
    bool completed_once = false;  // Jinja runs `else` also if every round ended in `break` or `continue`
    while (loop->advance()) {
      Scope inner(budget_, &scope);
      inner.set("loop", loop);
      evaluator_.assign(statement.bindings[0].target, loop->item(), inner);
      const Flow flow = enter(statement.body, inner, out);
      if (flow == Flow::break_loop) break;
      completed_once |= flow == Flow::onward;
    }
    if (completed_once) return Flow::onward;
    Scope inner(budget_, &scope);
    return enter(statement.otherwise, inner, out);
  }

  Value define(const Statement& macro, Scope& scope) {
    return std::make_shared<Macro>(budget_, macro, [this, &macro, home = scope.handle()](const Arguments& arguments) {
      if (home.expired()) throw Error("calling {} after the block that defines it is not supported", quote(macro.name));
      const Budget::Level level(budget_);
      const int calling_line = line_;
      Scope inner(budget_, *home.lock());
      bind_extras(macro, arguments, inner);
      bind_parameters(macro, arguments, inner);
      TextBuilder out(budget_);
      enter(macro.body, inner, out);
      line_ = calling_line;
      return out.text();
    });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    std::vector<const Binding*> left_out;
    for (size_t i = 0; i < macro.bindings.size(); ++i) {
      const std::string& name = macro.bindings[i].target.text;
      const Value* given = i < arguments.positional.size() ? &arguments.positional[i] : arguments.keyword(name);
      scope.set(name, given != nullptr ? *given : Undefined{Text::borrow(name)});
      if (given == nullptr && macro.bindings[i].value) left_out.push_back(&macro.bindings[i]);
    }
    for (const Binding* parameter : left_out) bind(*parameter, scope, scope);
  }

  /// Sets `varargs`, `kwargs` and `caller` to the arguments that no parameter takes.
  void bind_extras(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const size_t taken = std::min(arguments.positional.size(), macro.bindings.size());
    auto varargs = new_sequence(budget_, Sequence::Kind::tuple);
    for (const Value& value : std::span(arguments.positional).subspan(taken)) {
      if (!macro.uses_varargs) throw Error("too many arguments for {}", quote(macro.name));
      varargs->add(value);
    }
    if (macro.uses_caller) scope.set("caller", Undefined{Text::borrow("caller")});
    auto kwargs = new_dict(budget_);
    for (const Arguments::Keyword& keyword : arguments.keywords) {
      const std::string_view name = keyword.name.view();
      budget_.spend_on_bytes(macro.bindings.size() * (name.size() + 1));
      const auto matches = [&](const Binding& parameter) { return parameter.target.text == name; };
      if (std::ranges::any_of(std::span(macro.bindings).subspan(taken), matches)) continue;
      if (macro.uses_caller && name == "caller") {
        scope.set("caller", keyword.value);
      } else if (macro.uses_kwargs) {
        kwargs->set(keyword.name, keyword.value);
      } else {
        throw Error("unexpected argument {} for {}", quote(name), quote(macro.name));
      }
    }
    if (macro.uses_varargs) scope.set("varargs", varargs);
    if (macro.uses_kwargs) scope.set("kwargs", kwargs);
  }

  Context& context_;
  Budget& budget_;
  Evaluator evaluator_;
  int& line_;
};

}  // namespace

Text interpret(Context& context, const Block& root, const Dict& variables, int& line) {
  Scope scope(context.budget, nullptr);
  for (const auto& [name, value] : variables.entries()) scope.set(name.text().view(), value);
  TextBuilder out(context.budget);
  Interpreter(context, line).enter(root, scope, out);
  return out.text();
}

}  // namespace infer::jinja
