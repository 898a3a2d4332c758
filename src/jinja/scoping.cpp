#include "jinja/scoping.h"

#include <set>

namespace infer::jinja {
namespace {

bool is_special(std::string_view name) { return name == "caller" || name == "varargs" || name == "kwargs"; }

/// The names that one scope mentions, not counting the scopes inside it.
class Names {
 public:
  /// `owner` is the statement that opens the scope, and binds its first variables.
  Names(Names* outer, Statement* owner, Block& block) : outer_(outer), owner_(owner), block_(block) {}

  void resolve() {
    if (owner_ != nullptr) visit_opening(*owner_);
    visit(block_, false);
    for (Statement* statement : inner_) {
      Names(this, statement, statement->body).resolve();
      Names(this, nullptr, statement->otherwise).resolve();
    }
  }

  std::vector<std::string> inputs() const { return {inputs_.begin(), inputs_.end()}; }

 private:
  bool mentions(std::string_view name) const {
    return mentioned_.contains(name) || (outer_ != nullptr && outer_->mentions(name));
  }

  void read(const Expression& expression, bool is_callee = false) {
    if (expression.kind == Expression::Kind::variable) {
      if (!is_callee && !mentions(expression.text)) note_input(expression.text);
      mentioned_.insert(expression.text);
      note_special(expression.text);
    }
    for (const Expression& operand : expression.operands) {
      read(operand, expression.kind == Expression::Kind::call && &operand == expression.operands.data());
    }
  }

  void note_input(const std::string& name) {
    if (outer_ == nullptr) {
      inputs_.insert(name);
    } else if (name != "loop" && !is_special(name)) {
      outer_->note_input(name);
    }
  }

  void read(const std::optional<Expression>& expression) {
    if (expression) read(*expression);
  }

  void note_special(std::string_view name) {
    if (!is_special(name) || assigned_.contains(name)) return;
    if (owner_ != nullptr) {
      (name == "caller" ? owner_->uses_caller : name == "varargs" ? owner_->uses_varargs : owner_->uses_kwargs) = true;
    }
    if (outer_ != nullptr) outer_->note_special(name);
  }

  void assign(const std::string& name, bool may_hide) {
    if (may_hide && !mentions(name)) block_.hidden.push_back(name);
    mentioned_.insert(name);
    assigned_.insert(name);
  }

  void assign(const Expression& target, bool may_hide) {
    if (target.kind == Expression::Kind::attribute) return read(target);
    if (target.kind == Expression::Kind::variable) assign(target.text, may_hide);
    for (const Expression& part : target.operands) assign(part, may_hide);
  }

  void visit_opening(const Statement& owner) {
    if (owner.kind == Statement::Kind::assign_block) return;
    for (const Binding& binding : owner.bindings) assign(binding.target, false);
    if (owner.kind == Statement::Kind::macro || owner.kind == Statement::Kind::call_block) {
      for (const Binding& parameter : owner.bindings) read(parameter.value);
    }
    read(owner.condition);
  }

  void visit(Block& block, bool in_branch) {
    for (Statement& statement : block.statements) {
      if (statement.kind == Statement::Kind::choice || statement.kind == Statement::Kind::branch) {
        read(statement.condition);
        visit(statement.body, true);
        visit(statement.otherwise, true);
        continue;
      }
      read(statement.value);
      if (statement.kind == Statement::Kind::macro) assign(statement.name, !in_branch);
      if (statement.kind != Statement::Kind::macro && statement.kind != Statement::Kind::call_block) {
        for (const Binding& binding : statement.bindings) read(binding.value);
      }
      if (statement.kind == Statement::Kind::assign || statement.kind == Statement::Kind::assign_block) {
        assign(statement.bindings[0].target, !in_branch);
      }
      if (statement.kind != Statement::Kind::output && statement.kind != Statement::Kind::assign)
        inner_.push_back(&statement);
    }
  }

  Names* outer_;
  Statement* owner_;
  Block& block_;
  std::set<std::string_view> mentioned_;
  std::set<std::string_view> assigned_;
  std::set<std::string_view> inputs_;  ///< of the whole template, in its outermost scope
  std::vector<Statement*> inner_;
};

}  // namespace

std::vector<std::string> resolve_names(Block& root) {
  Names names(nullptr, nullptr, root);
  names.resolve();
  return names.inputs();
}

}  // namespace infer::jinja
