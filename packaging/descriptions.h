// The man page, the manual's page of flags and the shells' completions, as text.
#pragma once

#include <span>
#include <string>

#include "base/format.h"
#include "tools/commands/commands.h"

namespace infer::cli {

struct Described {
  Command command;
  Usage usage;
};

/// The first command is the one whose name may be left out.
using Commands = std::span<const Described>;

std::string man_page(Commands commands);
std::string flags_page(Commands commands);
std::string bash_completions(Commands commands);
std::string zsh_completions(Commands commands);
std::string fish_completions(Commands commands);

/// With `put` for each of these characters, where {} stands for the character.
std::string escaped(std::string_view text, std::string_view characters, fmt::format_string<const char&> put);

}  // namespace infer::cli
