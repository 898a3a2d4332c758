// Reading llama.cpp's GBNF.
#pragma once

#include <functional>
#include <optional>

#include "sample/grammar/grammar.h"

namespace infer::grammar {

struct TokenNames {
  size_t count = 0;
  /// The one token with this text, if there is one.
  std::function<std::optional<uint32_t>(std::string_view text)> find;
};

/// Adds the rules, and gives `root`. Throws an Error that names the line.
Sequence add_gbnf(std::string_view source, const TokenNames& tokens, Grammar& grammar);

}  // namespace infer::grammar
