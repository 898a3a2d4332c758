// The chat templates that are built into the program, for models whose files have none. They are in models/templates.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace infer {

struct BuiltinTemplate {
  std::string_view name;
  std::array<std::string_view, 2> end_marks;  ///< what ends the assistant's turn, besides the model's end token

  /// Its Jinja, with each part that it includes written out.
  std::string source() const;
};

/// Null if there is none. llama.cpp's other names for a format are known too.
const BuiltinTemplate* find_builtin_template(std::string_view name);

std::vector<std::string_view> builtin_template_names();

/// Gives back a built-in template's name or Jinja source. Anything else is taken for a mistyped name: a UsageError.
std::string checked_template(const std::string& name_or_source);

}  // namespace infer
