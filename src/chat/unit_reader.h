// Comparing what a template has rendered, without cutting through a marker.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace infer::chat {

/// It sees a text as units: added tokens, tags, words, and other characters.
class UnitReader {
 public:
  explicit UnitReader(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  std::vector<std::string_view> units(std::string_view text) const;
  /// Both are parts of `a`.
  std::string_view common_start(std::string_view a, std::string_view b) const;
  std::string_view common_end(std::string_view a, std::string_view b) const;

  /// Whether the unit is a token, or looks like one.
  bool is_tag(std::string_view unit) const;
  /// The blanks and the tag that the text starts with. Empty if it starts with anything else.
  std::string_view first_tag(std::string_view text) const;
  /// The text before the first unit that ends a model's turn.
  std::string_view before_end(std::string_view text) const;

 private:
  size_t unit_length(std::string_view text) const;

  const Tokenizer& tokenizer_;
};

}  // namespace infer::chat
