#include "jinja/parser.h"

#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/expression_parser.h"

namespace infer::jinja {
namespace {

class Parser {
 public:
  Parser(std::span<const Token> tokens, int& line) : tokens_(tokens, line), expressions_(tokens_) {}

  /// Reads up to the name of a tag that is among the space-separated `closers`; without any, to the end.
  Block block(std::string_view closers) {
    const TokenReader::Level level(tokens_);
    Block result;
    while (!tokens_.at(Token::Kind::end)) {
      Statement& statement = result.statements.emplace_back();
      statement.line = tokens_.line();
      const Token& token = tokens_.next();
      if (token.kind == Token::Kind::text) {
        statement.value = expressions_.node(Expression::Kind::string, token.text);
      } else if (token.kind == Token::Kind::begin_output) {
        statement.value = expressions_.tuple_of();
        tokens_.expect(Token::Kind::end_output, "'}}'");
      } else if (tokens_.at(Token::Kind::name) && position_of_word(closers, tokens_.peek().text)) {
        result.statements.pop_back();
        return result;
      } else {
        tag(statement, closers);
        end_tag();
      }
    }
    if (!closers.empty()) tokens_.fail(last_of(closers));
    return result;
  }

 private:
  static std::string last_of(std::string_view closers) { return quote(closers.substr(closers.rfind(' ') + 1)); }

  void end_tag() { tokens_.expect(Token::Kind::end_tag, "'%}'"); }

  Block body(std::string_view closers) {
    tokens_.accept(":");
    end_tag();
    return block(closers);
  }

  Block body_up_to(std::string_view closer) {
    Block result = body(closer);
    tokens_.next();
    return result;
  }

  /// A body that is called, so that `break` cannot leave it.
  Block function_body(std::string_view closer) {
    const bool outer = std::exchange(in_loop_, false);
    Block result = body_up_to(closer);
    in_loop_ = outer;
    return result;
  }

  void tag(Statement& statement, std::string_view closers) {
    const std::string& name = tokens_.expect(Token::Kind::name, "the name of a tag").text;
    if (name == "if") return choice(statement);
    if (name == "for") return for_loop(statement);
    if (name == "set") return assignment(statement);
    if (name == "with") return with_block(statement);
    if (name == "macro") return macro(statement);
    if (name == "call") return call_block(statement);
    if (name == "filter") return filter_block(statement);
    if (name == "generation") return generation(statement);
    if (name == "break" || name == "continue") {
      if (!in_loop_) throw Error("'{}' is outside a loop", name);
      statement.kind = name == "break" ? Statement::Kind::break_loop : Statement::Kind::continue_loop;
    } else if (name == "print") {
      statement.value = expressions_.expression();
    } else if (position_of_word("autoescape block extends from import include", name)) {
      throw Error("the tag '{}' is not supported", name);
    } else {
      throw Error("unexpected tag {}{}", quote(name), closers.empty() ? "" : " before " + last_of(closers));
    }
  }

  void choice(Statement& statement) {
    statement.kind = Statement::Kind::choice;
    do {
      Statement& branch = statement.body.statements.emplace_back();
      branch.kind = Statement::Kind::branch;
      branch.condition = expressions_.tuple_of(&ExpressionParser::disjunction);
      branch.body = body("elif else endif");
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) statement.otherwise = body("endif");
    tokens_.next();
  }

  void for_loop(Statement& statement) {
    statement.kind = Statement::Kind::for_loop;
    Binding& binding = statement.bindings.emplace_back(Binding{targets()});
    tokens_.expect("in");
    binding.value = expressions_.tuple_of(&ExpressionParser::disjunction);
    if (tokens_.accept("if")) statement.condition = expressions_.expression();
    statement.recursive = tokens_.accept("recursive");
    const bool outer = std::exchange(in_loop_, true);
    statement.body = body("else endfor");
    in_loop_ = outer && !statement.recursive;
    if (tokens_.accept("else")) statement.otherwise = body("endfor");
    in_loop_ = outer;
    tokens_.next();
  }

  Expression targets() { return expressions_.tuple_of(&ExpressionParser::target); }

  Expression filters(Expression subject) {
    while (tokens_.accept("|")) subject = expressions_.filter(std::move(subject));
    return subject;
  }

  void assignment(Statement& statement) {
    Binding& binding = statement.bindings.emplace_back(Binding{targets()});
    if (tokens_.accept("=")) {
      statement.kind = Statement::Kind::assign;
      binding.value = expressions_.tuple_of();
    } else {
      statement.kind = Statement::Kind::assign_block;
      binding.value = filters(expressions_.node(Expression::Kind::captured));
      statement.body = body_up_to("endset");
    }
  }

  void filter_block(Statement& statement) {
    statement.kind = Statement::Kind::filter_block;
    statement.value = filters(expressions_.filter(expressions_.node(Expression::Kind::captured)));
    statement.body = body_up_to("endfilter");
  }

  void with_block(Statement& statement) {
    statement.kind = Statement::Kind::with_block;
    while (!tokens_.at(Token::Kind::end_tag)) {
      if (!statement.bindings.empty()) tokens_.expect(",");
      Binding& binding = statement.bindings.emplace_back(Binding{targets()});
      tokens_.expect("=");
      binding.value = expressions_.expression();
    }
    statement.body = body_up_to("endwith");
  }

  /// transformers notes where this block's text lies, for training. What remains of that is a scope.
  void generation(Statement& statement) {
    statement.kind = Statement::Kind::with_block;
    statement.body = function_body("endgeneration");
  }

  void parameters(std::vector<Binding>& bindings) {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!bindings.empty()) tokens_.expect(",");
      Binding parameter{
          expressions_.node(Expression::Kind::variable, tokens_.expect(Token::Kind::name, "a name").text)};
      if (tokens_.accept("=")) {
        parameter.value = expressions_.expression();
      } else if (!bindings.empty() && bindings.back().value) {
        throw Error("the parameter {} needs a default, as the one before it has one", quote(parameter.target.text));
      }
      bindings.push_back(std::move(parameter));
    }
  }

  void macro(Statement& statement) {
    statement.kind = Statement::Kind::macro;
    statement.name = tokens_.expect(Token::Kind::name, "a name").text;
    parameters(statement.bindings);
    statement.body = function_body("endmacro");
  }

  void call_block(Statement& statement) {
    statement.kind = Statement::Kind::call_block;
    statement.name = "caller";
    if (tokens_.at("(")) parameters(statement.bindings);
    statement.value = expressions_.expression();
    if (statement.value->kind != Expression::Kind::call) throw Error("'call' must be followed by a call");
    statement.body = function_body("endcall");
  }

  TokenReader tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) {
  const std::vector<Token> tokens = tokenize(source, line);
  return Parser(tokens, line).block("");
}

}  // namespace infer::jinja
