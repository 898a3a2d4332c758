// Parses expressions.
#pragma once

#include "jinja/syntax.h"
#include "jinja/token_reader.h"

namespace infer::jinja {

class ExpressionParser {
 public:
  using Rule = Expression (ExpressionParser::*)();

  explicit ExpressionParser(TokenReader& tokens) : tokens_(tokens) {}

  Expression expression();
  /// Stops before `if`.
  Expression disjunction();
  /// What can be assigned to, or a part of it.
  Expression target();
  /// One item, or a tuple if there is a comma.
  Expression tuple_of(Rule item = &ExpressionParser::expression);
  /// Starts after the `|`.
  Expression filter(Expression subject);

  Expression node(Expression::Kind kind, std::string text = {}) const;

 private:
  Expression conjunction();
  Expression negation();
  Expression operation(size_t level);
  std::optional<Operator> accept_operator(size_t level);
  Expression filtered();
  Expression unary();
  Expression primary();
  Expression number();
  Expression suffixed(Expression owner);
  Expression subscript(Expression owner);
  Expression test(Expression subject);
  void arguments(Expression& call);
  Expression wrap(Expression::Kind kind, Expression operand, std::string text = {}) const;
  bool at_item(std::string_view closer, bool first);

  TokenReader& tokens_;
};

}  // namespace infer::jinja
