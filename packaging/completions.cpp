#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "hub/hub.h"
#include "packaging/descriptions.h"

namespace infer::cli {
namespace {

/// What may stand as a flag's value, or as a positional argument.
struct Values {
  std::string words;  ///< with spaces between
  bool has_files = false;

  explicit Values(const Usage::Flag& flag) {
    const auto mentions = [&](std::string_view word) { return flag.value.find(word) != std::string::npos; };
    const bool is_model = mentions("MODEL") || flag.value.starts_with("IN");
    has_files = is_model || mentions("FILE") || mentions("PATH") || mentions("OUT");
    words = mentions("|") ? join(split(flag.value, '|'), " ") : join(flag.choices, " ");
    if (!is_model) return;
    for (const hub::CatalogueEntry& entry : hub::catalogue()) words += (words.empty() ? "" : " ") + entry.name;
  }
};

/// For zsh, and for fish once backslashes are doubled.
std::string in_quotes(std::string_view text) { return str("'{}'", escaped(text, "'", "'\\{}'")); }

}  // namespace

std::string bash_completions(Commands commands) {
  std::string names;
  std::string cases;
  for (const auto& [command, usage] : commands) {
    names += str("{} ", command.name);
    std::vector<std::string> all;
    const auto add_case = [&, name = command.name](std::span<const std::string> before, const Values& values) {
      cases += str("    {}:{}) words='{}' files={} ;;\n", name, join(before, str("|{}:", name)), values.words,
                   values.has_files);
    };
    for (const Usage::Flag& flag : usage.flags) {
      if (flag.is_positional()) continue;
      all.insert(all.end(), flag.spellings.begin(), flag.spellings.end());
      if (!flag.value.empty()) add_case(flag.spellings, Values(flag));
    }
    cases += str("    {}:FLAG) words='{}' ;;\n", command.name, join(all, " "));
    const auto positional = std::ranges::find_if(usage.flags, &Usage::Flag::is_positional);
    if (positional != usage.flags.end()) add_case({{"*"}}, Values(*positional));
  }
  return str(R"script(_infer() {{
  local word=$2 before=$3 command=${{COMP_WORDS[1]}} words='' files=false line
  [[ $command == -* ]] && command={}
  if [[ $word == -* ]]; then
    before=FLAG
  elif ((COMP_CWORD == 1)); then
    command=help
  fi
  case $command:$before in
    help:*) words='{}' ;;
{}  esac
  [[ $COMP_CWORD == 1 && $word == -* ]] && words+=' --version'
  COMPREPLY=()
  $files && compopt -o filenames 2>/dev/null
  while IFS= read -r line; do COMPREPLY+=("$line"); done < <(
    compgen -W "$words" -- "$word"
    $files && compgen -f -- "$word"
  )
}}
complete -F _infer infer
)script",
             commands.front().command.name, names, cases);
}

std::string zsh_completions(Commands commands) {
  std::string names;
  std::string cases;
  for (const auto& [command, usage] : commands) {
    names += str("    {}\n", in_quotes(str("{}:{}", command.name, command.summary)));
    cases += str("  {}) _arguments", command.name);
    bool has_positional = false;
    for (const Usage::Flag& flag : usage.flags) {
      const Values values(flag);
      const std::string action = values.has_files       ? str("{{compadd -- {}; _files}}", values.words)
                                 : values.words.empty() ? " "
                                                        : str("({})", values.words);
      const std::string value = flag.value.empty() ? "" : str(":{}:{}", escaped(flag.value, ":", "\\{}"), action);
      if (flag.is_positional() && std::exchange(has_positional, true)) continue;
      for (const std::string& spelling : flag.spellings) {
        const std::string named =
            flag.is_positional() ? "" : str("{}[{}]", spelling, escaped(flag.help, "\\[]:", "\\{}"));
        cases += str(" \\\n    {}", in_quotes(str("*{}{}", named, value)));
      }
    }
    cases += " ;;\n";
  }
  return str(R"script(#compdef infer
local command={}
if [[ $words[2] != -* ]]; then
  local -a commands=(
{}  )
  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    _describe command commands
    return
  fi
  command=$words[2]
  shift words
  ((CURRENT--))
elif ((CURRENT == 2)); then
  compadd -- --version
fi
case $command in
{}esac
)script",
             commands.front().command.name, names, cases);
}

std::string fish_completions(Commands commands) {
  std::string script = str(R"script(function __infer_command_is
  set -l words (commandline -opc) (commandline -ct)
  string match -q -- '-*' $words[2]; and set words[2] {}
  test "$words[2]" = $argv[1]
end
complete -c infer -f
complete -c infer -n 'test (count (commandline -opc)) = 1' -l version
)script",
                           commands.front().command.name);
  for (const auto& [command, usage] : commands) {
    script +=
        str("complete -c infer -n 'test (count (commandline -opc)) = 1; or __infer_command_is help' -a {} -d {}\n",
            command.name, in_quotes(command.summary));
    for (const Usage::Flag& flag : usage.flags) {
      script += str("complete -c infer -n '__infer_command_is {}'", command.name);
      if (!flag.is_positional()) {
        for (const std::string& spelling : flag.spellings) {
          const bool is_long = spelling.starts_with("--");
          script += str(" -{} {}", is_long ? 'l' : spelling.size() == 2 ? 's' : 'o', spelling.substr(is_long ? 2 : 1));
        }
        script += str(" -d {}{}", in_quotes(escaped(flag.help, "\\", "\\{}")), flag.value.empty() ? "" : " -r");
      }
      const Values values(flag);
      script += str(" {} -a '{}'\n", values.has_files ? "-F" : "-f", values.words);
    }
  }
  return script;
}

}  // namespace infer::cli
