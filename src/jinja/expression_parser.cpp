#include "jinja/expression_parser.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/numbers.h"

namespace infer::jinja {
namespace {

struct Precedence {
  Operator first;
  Operator last;
};

/// From the loosest to the tightest. Unlike Python's, Jinja's `**` groups from the left and yields to a sign.
constexpr Precedence kPrecedences[] = {{Operator::equal, Operator::in},
                                       {Operator::add, Operator::subtract},
                                       {Operator::concatenate, Operator::concatenate},
                                       {Operator::multiply, Operator::modulo},
                                       {Operator::power, Operator::power}};

void attach(Expression& parent, Expression child) {
  parent.height = std::max(parent.height, child.height + 1);
  check_nesting(parent.height);
  parent.operands.push_back(std::move(child));
}

}  // namespace

Expression ExpressionParser::node(Expression::Kind kind, std::string text) const {
  return {.kind = kind, .line = tokens_.line(), .text = std::move(text)};
}

Expression ExpressionParser::wrap(Expression::Kind kind, Expression operand, std::string text) const {
  Expression result = node(kind, std::move(text));
  attach(result, std::move(operand));
  return result;
}

/// Steps over the comma before an item of a bracketed list, or over the closer if no item follows.
bool ExpressionParser::at_item(std::string_view closer, bool first) {
  if (!first && !tokens_.at(closer) && !tokens_.accept(",")) tokens_.fail(str("',' or '{}'", closer));
  return !tokens_.accept(closer);
}

Expression ExpressionParser::tuple_of(Rule item) {
  Expression first = (this->*item)();
  if (!tokens_.at(",")) return first;
  Expression tuple = wrap(Expression::Kind::tuple, std::move(first));
  const auto at_end = [&] {
    return tokens_.at(Token::Kind::end_tag) || tokens_.at(Token::Kind::end_output) || tokens_.at(")") ||
           tokens_.at("in");
  };
  while (tokens_.accept(",") && !at_end()) attach(tuple, (this->*item)());
  return tuple;
}

Expression ExpressionParser::target() {
  const TokenReader::Level level(tokens_);
  if (tokens_.accept("(")) {
    Expression inner = tuple_of(&ExpressionParser::target);
    tokens_.expect(")");
    return inner;
  }
  if (!tokens_.at(Token::Kind::name)) tokens_.fail("a name");
  Expression variable = primary();
  if (variable.kind != Expression::Kind::variable) throw Error("cannot assign to a constant");
  if (!tokens_.accept(".")) return variable;
  return wrap(Expression::Kind::attribute, std::move(variable), tokens_.expect(Token::Kind::name, "a name").text);
}

Expression ExpressionParser::expression() {
  const TokenReader::Level level(tokens_);
  Expression result = disjunction();
  while (tokens_.accept("if")) {
    result = wrap(Expression::Kind::conditional, std::move(result));
    attach(result, disjunction());
    if (tokens_.accept("else")) attach(result, expression());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (tokens_.accept("or")) {
    result = wrap(Expression::Kind::logical_or, std::move(result));
    attach(result, conjunction());
  }
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (tokens_.accept("and")) {
    result = wrap(Expression::Kind::logical_and, std::move(result));
    attach(result, negation());
  }
  return result;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return operation(0);
  const TokenReader::Level level(tokens_);
  return wrap(Expression::Kind::logical_not, negation());
}

std::optional<Operator> ExpressionParser::accept_operator(size_t level) {
  if (level == 0 && tokens_.at("in", 1) && tokens_.accept("not") && tokens_.accept("in")) return Operator::not_in;
  const auto [first, last] = kPrecedences[level];
  for (auto i = static_cast<size_t>(first); i <= static_cast<size_t>(last); ++i) {
    if (tokens_.accept(kOperatorSpellings[i])) return static_cast<Operator>(i);
  }
  return std::nullopt;
}

Expression ExpressionParser::operation(size_t level) {
  if (level == std::size(kPrecedences)) return filtered();
  Expression first = operation(level + 1);
  std::optional<Operator> next = accept_operator(level);
  if (!next) return first;
  Expression chain = wrap(level == 0 ? Expression::Kind::comparison : Expression::Kind::operation, std::move(first));
  for (; next; next = accept_operator(level)) {
    chain.operators.push_back(*next);
    attach(chain, operation(level + 1));
  }
  return chain;
}

Expression ExpressionParser::filtered() {
  Expression result = unary();
  while (true) {
    if (tokens_.accept("|")) {
      result = filter(std::move(result));
    } else if (tokens_.accept("is")) {
      result = test(std::move(result));
    } else if (tokens_.at("(")) {
      result = wrap(Expression::Kind::call, std::move(result));
      arguments(result);
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::unary() {
  const TokenReader::Level level(tokens_);
  if (tokens_.accept("-")) return wrap(Expression::Kind::negative, unary());
  if (tokens_.accept("+")) return wrap(Expression::Kind::positive, unary());
  return suffixed(primary());
}

Expression ExpressionParser::number() {
  Expression result = node(Expression::Kind::constant);
  const std::string& text = tokens_.peek().text;
  if (tokens_.at(Token::Kind::real)) {
    result.constant = *numbers::parse_float(text);
  } else if (const auto integer = numbers::parse_integer(text, 0)) {
    result.constant = *integer;
  } else {
    tokens_.fail("a number");
  }
  tokens_.next();
  return result;
}

Expression ExpressionParser::primary() {
  if (tokens_.at(Token::Kind::integer) || tokens_.at(Token::Kind::real)) return number();
  Expression result = node(Expression::Kind::constant);
  if (tokens_.accept("true") || tokens_.accept("True")) {
    result.constant = true;
  } else if (tokens_.accept("false") || tokens_.accept("False")) {
    result.constant = false;
  } else if (tokens_.accept("none") || tokens_.accept("None")) {
    result.constant = None{};
  } else if (tokens_.at(Token::Kind::name)) {
    result.kind = Expression::Kind::variable;
    result.text = tokens_.next().text;
  } else if (tokens_.at(Token::Kind::string)) {
    result.kind = Expression::Kind::string;
    while (tokens_.at(Token::Kind::string)) result.text += tokens_.next().text;
  } else if (tokens_.accept("(")) {
    result = tokens_.at(")") ? node(Expression::Kind::tuple) : tuple_of();
    tokens_.expect(")");
  } else if (tokens_.accept("[")) {
    result.kind = Expression::Kind::list;
    while (at_item("]", result.operands.empty())) attach(result, expression());
  } else if (tokens_.accept("{")) {
    result.kind = Expression::Kind::dict;
    while (at_item("}", result.operands.empty())) {
      attach(result, expression());
      tokens_.expect(":");
      attach(result, expression());
    }
  } else {
    tokens_.fail("an expression");
  }
  return result;
}

Expression ExpressionParser::suffixed(Expression owner) {
  while (true) {
    if (tokens_.at("(")) {
      owner = wrap(Expression::Kind::call, std::move(owner));
      arguments(owner);
    } else if (tokens_.accept("[")) {
      owner = subscript(std::move(owner));
    } else if (!tokens_.accept(".")) {
      return owner;
    } else if (tokens_.at(Token::Kind::integer)) {
      owner = wrap(Expression::Kind::item, std::move(owner));
      attach(owner, number());
    } else {
      owner = wrap(Expression::Kind::attribute, std::move(owner), tokens_.expect(Token::Kind::name, "a name").text);
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  Expression result = wrap(Expression::Kind::item, std::move(owner));
  attach(result, tokens_.at(":") ? node(Expression::Kind::constant) : expression());
  if (tokens_.at(":")) {
    result.kind = Expression::Kind::slice;
    for (int bound = 0; bound < 2; ++bound) {
      const bool given = tokens_.accept(":") && !tokens_.at(":") && !tokens_.at("]");
      attach(result, given ? expression() : node(Expression::Kind::constant));
    }
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = wrap(Expression::Kind::filter, std::move(subject));
  result.text = tokens_.expect(Token::Kind::name, "the name of a filter").text;
  if (tokens_.at("(")) arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.accept("not");
  Expression result = wrap(Expression::Kind::test, std::move(subject));
  result.text = tokens_.expect(Token::Kind::name, "the name of a test").text;
  // One argument needs no parentheses: `n is divisibleby 3`.
  const bool at_value = tokens_.peek().kind >= Token::Kind::name && tokens_.peek().kind <= Token::Kind::real;
  const bool at_keyword = tokens_.at("else") || tokens_.at("or") || tokens_.at("and");
  if (tokens_.at("(")) {
    arguments(result);
  } else if ((at_value && !at_keyword) || tokens_.at("[") || tokens_.at("{")) {
    attach(result, suffixed(primary()));
  }
  if (negated) return wrap(Expression::Kind::logical_not, std::move(result));
  return result;
}

void ExpressionParser::arguments(Expression& call) {
  tokens_.expect("(");
  while (at_item(")", call.operands.size() == 1)) {
    if (tokens_.accept("*")) {
      attach(call, wrap(Expression::Kind::spread, expression()));
    } else if (tokens_.accept("**")) {
      attach(call, wrap(Expression::Kind::spread_keywords, expression()));
    } else if (tokens_.at(Token::Kind::name) && tokens_.at("=", 1)) {
      std::string name = tokens_.next().text;
      tokens_.next();
      attach(call, wrap(Expression::Kind::keyword, expression(), std::move(name)));
    } else {
      if (call.operands.back().kind >= Expression::Kind::keyword)
        throw Error("a positional argument follows a named one");
      attach(call, expression());
    }
  }
}

}  // namespace infer::jinja
