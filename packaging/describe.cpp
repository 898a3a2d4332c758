// Writes the man page, the manual's page of flags and the completions into the current folder.
#include <fstream>

#include "packaging/descriptions.h"

namespace infer::cli {

std::string escaped(std::string_view text, std::string_view characters, fmt::format_string<const char&> put) {
  std::string result;
  for (const char letter : text) {
    result += characters.find(letter) == std::string_view::npos ? std::string(1, letter) : str(put, letter);
  }
  return result;
}

}  // namespace infer::cli

int main() {
  using namespace infer::cli;
  std::vector<Described> commands;
  for (const Command& command : kCommands) {
    Flags flags(command.name, command.summary, std::nullopt);
    command.run(flags);
    commands.push_back({command, flags.usage()});
  }
  std::vector<Described> by_any_name = commands;
  for (Described described : commands) {
    described.command.name = described.command.other_name;
    if (!described.command.name.empty()) by_any_name.push_back(std::move(described));
  }
  const auto write = [](const char* name, const std::string& text) {
    return (std::ofstream(name) << text << std::flush).good();
  };
  const bool is_done = write("infer.1", man_page(commands)) && write("flags.md", flags_page(commands)) &&
                       write("infer.bash", bash_completions(by_any_name)) &&
                       write("_infer", zsh_completions(by_any_name)) &&
                       write("infer.fish", fish_completions(by_any_name));
  return is_done ? 0 : 1;
}
