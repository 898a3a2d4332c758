#include <algorithm>

#include "packaging/descriptions.h"

namespace infer::cli {
namespace {

constexpr std::string_view kFlagsOpening = R"(# Flags

This page is written from the program's own help, which `infer COMMAND --help` prints. A value in parentheses is the
default. [Commands](commands.md) explains what the commands have in common.
)";

std::string cell_text(std::string_view text) { return escaped(text, "\\|*<", "\\{}"); }

std::string name_of(const Usage::Flag& flag) { return str("`{}`", flag.main_spelling()); }

bool has_flag(const Usage& usage, const Usage::Flag& flag) {
  return std::ranges::any_of(usage.flags, [&](const Usage::Flag& other) {
    return other.spellings == flag.spellings && other.help == flag.help;
  });
}

std::string flag_tables(const std::vector<Usage::Flag>& flags) {
  std::string text;
  std::string heading;
  for (const Usage::Flag& flag : flags) {
    if (text.empty() || (!flag.heading.empty() && flag.heading != heading)) {
      heading = flag.heading.empty() ? "Options" : flag.heading;
      text += str("\n| {} | Meaning |\n|---|---|\n", heading);
    }
    const std::string value = flag.is_positional() || flag.value.empty() ? "" : " " + flag.value;
    text += str("| `{}` | {} |\n", escaped(join(flag.spellings, ", ") + value, "|", "\\{}"), cell_text(flag.help));
  }
  return text;
}

/// Names the flags that it shares with the first command, or those that it does not, whichever are fewer.
std::string shared_flags(const Usage& usage, const Described& first) {
  std::vector<std::string> shared;
  std::vector<std::string> others;
  for (const Usage::Flag& flag : first.usage.flags) (has_flag(usage, flag) ? shared : others).push_back(name_of(flag));
  const std::string link = str("[`{0}`](#{0})", first.command.name);
  return shared.size() <= others.size() ? str("\nFrom {} it takes {}.\n", link, join(shared, ", "))
                                        : str("\nFrom {} it takes all flags but {}.\n", link, join(others, ", "));
}

}  // namespace

std::string flags_page(Commands commands) {
  std::string page(kFlagsOpening);
  for (const auto& [command, usage] : commands) {
    page += str("\n## {}\n\n{}.\n\n```sh\n{}\n```\n", command.name, command.summary, usage.example);
    std::vector<Usage::Flag> own = usage.flags;
    if (command.name != commands.front().command.name) {
      page += shared_flags(usage, commands.front());
      std::erase_if(own, [&](const Usage::Flag& flag) { return has_flag(commands.front().usage, flag); });
    }
    page += flag_tables(own);
  }
  return page;
}

}  // namespace infer::cli
