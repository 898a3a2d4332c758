// Cuts a template into tokens, and applies its white space control.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace infer::jinja {

struct Token {
  enum class Kind { text, begin_output, end_output, begin_tag, end_tag, name, string, integer, real, symbol, end };

  Kind kind;
  std::string text;  ///< of a string: with its escapes replaced
  int line;
};

/// With Jinja's trim_blocks and lstrip_blocks. The last token is `end`. Keeps `line` at the place being read.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace infer::jinja
