#include "tools/batch/optional_fields.h"

#include <algorithm>

#include "jinja/parser.h"

namespace infer::cli {
namespace {

/// Follows a template wherever it can go while one field is absent, and looks for a use of that field's value.
class AbsentField {
 public:
  AbsentField(std::string_view name, Absent absent) : name_(name), is_none_(absent == Absent::none) {}

  bool is_used(const jinja::Block& block) const {
    for (const jinja::Statement& statement : block.statements) {
      if (is_used(statement)) return true;
      if (statement.kind == jinja::Statement::Kind::assign && is_field(statement.bindings[0].target)) break;
    }
    return false;
  }

 private:
  using Expression = jinja::Expression;
  using Kind = Expression::Kind;

  bool is_field(const Expression& expression) const {
    return expression.kind == Kind::variable && expression.text == name_;
  }

  /// Whether the field's absence alone makes the expression true, or false.
  bool is_always(bool truth, const Expression& expression) const {
    const auto agrees = [&](const Expression& operand) { return is_always(truth, operand); };
    const std::vector<Expression>& operands = expression.operands;
    if (expression.kind == Kind::logical_not) return is_always(!truth, operands[0]);
    if (expression.kind == Kind::logical_and || expression.kind == Kind::logical_or) {
      const bool takes_one = truth == (expression.kind == Kind::logical_or);
      return takes_one ? std::ranges::any_of(operands, agrees) : std::ranges::all_of(operands, agrees);
    }
    if (expression.kind != Kind::test || !is_field(operands[0])) return !truth && is_field(expression);
    if (expression.text == "defined" || expression.text == "none") return truth == is_none_;
    if (expression.text == "undefined") return truth != is_none_;
    return !truth && (expression.text == "string" || expression.text == "number" || expression.text == "mapping");
  }

  /// With `is_tested`, only the expression's truth matters.
  bool is_used(const Expression& expression, bool is_tested = false) const {
    std::span<const Expression> operands = expression.operands;
    switch (expression.kind) {
      case Kind::variable: return is_field(expression) && !is_tested;
      case Kind::logical_not: return is_used(operands[0], true);
      case Kind::logical_and:
        return is_used(operands[0], is_tested) || (!is_always(false, operands[0]) && is_used(operands[1], is_tested));
      case Kind::logical_or:
        return is_used(operands[0], true) || (!is_always(true, operands[0]) && is_used(operands[1], is_tested));
      case Kind::conditional:
        return is_used(operands[1], true) || (!is_always(false, operands[1]) && is_used(operands[0], is_tested)) ||
               (operands.size() > 2 && !is_always(true, operands[1]) && is_used(operands[2], is_tested));
      case Kind::test:
        if (is_field(operands[0])) return !is_always(true, expression) && !is_always(false, expression);
        break;
      case Kind::filter:
        if ((expression.text == "default" || expression.text == "d") && is_field(operands[0]) && !is_none_)
          operands = operands.subspan(1);
        break;
      default: break;
    }
    return std::ranges::any_of(operands, [&](const Expression& operand) { return is_used(operand); });
  }

  bool is_used(const jinja::Statement& statement) const {
    if (statement.kind == jinja::Statement::Kind::choice) {
      for (const jinja::Statement& branch : statement.body.statements) {
        if (is_used(branch)) return true;
        if (branch.condition && is_always(true, *branch.condition)) return false;
      }
      return is_used(statement.otherwise);
    }
    const auto uses = [&](const auto& holder) { return holder.value && is_used(*holder.value); };
    if (uses(statement) || std::ranges::any_of(statement.bindings, uses) || is_used(statement.otherwise)) return true;
    if (!statement.condition) return is_used(statement.body);
    return is_used(*statement.condition, true) || (!is_always(false, *statement.condition) && is_used(statement.body));
  }

  std::string_view name_;
  bool is_none_;
};

}  // namespace

std::vector<std::string> optional_fields(std::string_view source, const std::vector<std::string>& names,
                                         Absent absent) {
  int line = 1;
  const jinja::Block root = jinja::parse(source, line);
  std::vector<std::string> optional = names;
  std::erase_if(optional, [&](const std::string& name) { return AbsentField(name, absent).is_used(root); });
  return optional;
}

}  // namespace infer::cli
