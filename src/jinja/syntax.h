// The tree that a template is parsed into.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jinja/operators.h"

namespace infer::jinja {

struct Expression {
  enum class Kind {
    constant,     ///< `constant`
    string,       ///< `text`
    variable,     ///< `text`
    list,         ///< operands: the items
    tuple,        ///< operands: the items
    dict,         ///< operands: key, value, key, value, ...
    attribute,    ///< operands: owner; `text` is the name
    item,         ///< operands: owner, key
    slice,        ///< operands: owner, start, stop, step
    call,         ///< operands: callee, arguments
    filter,       ///< operands: subject, arguments; `text` is the name
    test,         ///< as filter
    negative,     ///< operands: one
    positive,     ///< operands: one
    logical_not,  ///< operands: one
    logical_and,  ///< operands: two
    logical_or,   ///< operands: two
    operation,    ///< operands: with `operators` between them, applied from the left
    comparison,   ///< as operation, but `a < b < c` means `a < b and b < c`
    conditional,  ///< operands: value, condition, and perhaps the other value
    captured,     ///< the output of the `set` or `filter` block that this filter chain belongs to
    // Only among arguments, each with one operand:
    keyword,          ///< text=operand
    spread,           ///< *operand
    spread_keywords,  ///< **operand
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  std::string text;
  Value constant = None{};
  std::vector<Expression> operands;
  std::vector<Operator> operators;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// The variables that are undefined when the block's scope starts, whatever the caller passed. See scoping.h.
  std::vector<std::string> hidden;
};

/// A variable, a tuple of targets or a namespace's attribute, and the value that it gets.
struct Binding {
  Expression target;
  std::optional<Expression> value;
};

struct Statement {
  enum class Kind {
    output,        ///< writes `value`
    assign,        ///< `bindings`
    assign_block,  ///< `bindings`, whose value holds the captured `body`
    filter_block,  ///< writes `value`, which holds the captured `body`
    choice,        ///< runs the first of the branches in `body` whose condition holds, else `otherwise`
    branch,        ///< `condition`, `body`
    for_loop,      ///< `bindings`, `condition`, `recursive`, `body`, `otherwise`
    with_block,    ///< `bindings`, `body`
    macro,         ///< `name`, `bindings` as parameters and their defaults, `body`
    call_block,    ///< as macro, but passed as `caller` to the call in `value`
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::output;
  int line = 0;
  std::string name;
  std::vector<Binding> bindings;
  std::optional<Expression> value;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
  bool recursive = false;
  // A macro accepts these only if it mentions them.
  bool uses_caller = false;
  bool uses_varargs = false;
  bool uses_kwargs = false;
};

}  // namespace infer::jinja
