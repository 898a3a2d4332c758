// The flags of llama.cpp and Ollama, and what each does here, so that a line from a model's page works.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace infer::cli {

/// A row of the table. The first that fits a flag and its value is obeyed.
struct ForeignFlag {
  enum class Action {
    rename,           ///< to the flags in `text`, with commas between, if the command has them; {} is the value
    set_variable,     ///< `text` is NAME=VALUE, for the environment
    name_repository,  ///< on the Hugging Face hub
    name_file,        ///< in that repository
    // The rest leave a flag alone if the command has it itself.
    ignore,
    warn,    ///< that it is ignored, for the reason in `text`
    refuse,  ///< for the reason in `text`
  };

  Action action;
  /// Names, and then a word for each value. N is a number, and a|b a choice. One in brackets may be left out.
  /// Several values are joined with colons.
  std::string_view spec;
  std::string_view text;
  /// Both are lists such as "a|b". Numbers match by their value, and a last * matches anything.
  std::optional<std::string_view> only_values;
  std::optional<std::string_view> neutral_values;
  bool is_list = false;
  bool is_repository = false;

  /// The row fits only these values.
  constexpr ForeignFlag when(std::string_view values) const { return {action, spec, text, values}; }
  /// With these values the flag changes nothing, so it is accepted.
  constexpr ForeignFlag unless(std::string_view values) const { return {action, spec, text, only_values, values}; }
  /// The value is a list with commas, and the row applies to each item.
  constexpr ForeignFlag each() const { return {action, spec, text, only_values, neutral_values, true}; }
  /// The value names a repository, even if a path or one of Ollama's models is spelled the same.
  constexpr ForeignFlag on_hub() const { return {action, spec, text, only_values, neutral_values, is_list, true}; }
};

std::span<const ForeignFlag> foreign_flags();

}  // namespace infer::cli
