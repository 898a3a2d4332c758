#include "tools/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "tools/commands/commands.h"
#include "tools/console.h"
#include "tools/suggestion.h"

namespace infer::cli {
namespace {

/// Stands after a flag whose optional value was left out. No real argument can hold a zero byte.
constexpr std::string_view kNoValue("\0", 1);
constexpr const char* kWords = "ARGUMENTS";

template <class Integer>
void parse_integer(std::string_view flag, const std::string& text, Integer& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return;
  if (error == std::errc::result_out_of_range) throw UsageError("{} is out of range for {}", quote(text), flag);
  throw UsageError("{} takes a whole number{}, not {}", flag, std::is_signed_v<Integer> ? "" : " from 0", quote(text));
}

}  // namespace

void parse_value(std::string_view /*flag*/, const std::string& text, std::string& value) { value = text; }
void parse_value(std::string_view flag, const std::string& text, int& value) { parse_integer(flag, text, value); }

void parse_value(std::string_view flag, const std::string& text, unsigned long& value) {
  parse_integer(flag, text, value);
}

void parse_value(std::string_view flag, const std::string& text, unsigned long long& value) {
  parse_integer(flag, text, value);
}

void parse_value(std::string_view flag, const std::string& text, float& value) {
  char* end = nullptr;
  value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0') throw UsageError("{} takes a number, not {}", flag, quote(text));
}

struct Flags::Parser {
  CLI::App app;
  std::vector<std::string> arguments;
  bool only_describes = false;
  Usage usage;
  std::string heading = "Options";
  /// CLI11 has no long names with one dash, so these are replaced before it looks.
  std::map<std::string, std::string> aliases;
  std::map<std::string, bool (*)(const std::string&)> value_tests;
  std::string words;  ///< their names, if any number of positional arguments is taken
  bool verbose = false;
  bool quiet = false;

  /// Records a flag and the aliases among its spellings, mentions those in the help, and returns the others.
  std::string declare(std::string_view spellings, std::string_view value, std::string& help) {
    Usage::Flag& flag = usage.flags.emplace_back(Usage::Flag{.value = std::string(value), .help = help});
    std::vector<std::string_view> own;
    std::vector<std::string_view> others;
    for (const std::string_view name : split(spellings, ',')) {
      flag.spellings.emplace_back(name);
      (name.size() > 2 && name[0] == '-' && name[1] != '-' ? others : own).push_back(name);
    }
    for (const std::string_view alias : others) aliases[std::string(alias)] = own.back();
    if (!others.empty()) help += str(" (also {})", join(others, ", "));
    return join(own, ",");
  }

  bool has(const std::string& flag) const { return app.get_option_no_throw(flag) != nullptr; }

  /// CLI11 allows a positional argument only one word for a name.
  std::string help() const {
    std::string text = app.help();
    if (words.empty()) return text;
    const std::string in_usage = str("[{}...]", kWords);
    text.replace(text.find(in_usage), in_usage.size(), words);
    const std::string in_list = str("{} {} ...", kWords, words);
    return text.replace(text.find(in_list), in_list.size(), str("{:{}}", words, in_list.size()));
  }

  UsageError unexpected(std::string_view word) const {
    if (std::ranges::count(kCommands, word, &Command::name) > 0 && app.get_name() == "infer run")
      return UsageError("the command goes before the flags: infer {} ...", word);
    const std::string advice = has("--model")
                                   ? str("a model goes after -m{}", has("--prompt") ? ", and a text after -p" : "")
                                   : str("see `{} --help`", app.get_name());
    return UsageError("{} was not expected; {}", quote(word), advice);
  }

  UsageError unknown(std::string_view typed) const {
    if ((typed == "-m" || typed == "--model") && std::ranges::any_of(usage.flags, &Usage::Flag::is_positional))
      return UsageError("`{}` takes its model without {}", app.get_name(), typed);
    std::vector<std::string> known;
    for (const Usage::Flag& flag : usage.flags) {
      if (flag.is_positional() && lower_case(flag.value).find(str("[{}]", typed.substr(2))) != std::string::npos)
        return UsageError("`{}` takes {}, without {}", app.get_name(), flag.value, typed);
      if (!flag.is_positional()) known.insert(known.end(), flag.spellings.begin(), flag.spellings.end());
    }
    return UsageError("unknown flag {}; {}", quote(typed), suggestion(typed, known, app.get_name() + " --help"));
  }

  /// A flag's value is never touched, whatever it looks like.
  void replace_aliases() {
    for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
      std::string& argument = arguments[i];
      if (const auto alias = aliases.find(argument); alias != aliases.end()) argument = alias->second;
      if (!argument.starts_with('-') || argument.size() < 2) continue;
      const CLI::Option* option = app.get_option_no_throw(argument);
      if (const auto test = value_tests.find(argument); test != value_tests.end()) {
        if (++i == arguments.size() || !test->second(arguments[i])) arguments.emplace(arguments.begin() + i, kNoValue);
        continue;
      }
      if (option != nullptr && option->get_expected_min() > 0 && ++i == arguments.size())
        throw UsageError("{} needs a value: {} {}", argument, argument, option->get_type_name());
      if (option != nullptr) continue;
      // A value may be joined to its flag, as in --temp=0 and -n5. But CLI11 would read an unknown -ngl as -n gl.
      const bool is_long = argument[1] == '-';
      const bool is_word = argument.size() > 2 && std::isalpha(static_cast<unsigned char>(argument[2])) != 0;
      const std::string name = argument.substr(0, is_long || is_word ? argument.find('=') : 2);
      const bool is_number = std::isdigit(static_cast<unsigned char>(argument[1])) != 0;
      if (!is_number && !has(name)) throw unknown(name);
    }
  }
};

Flags::Flags(std::string_view command, std::string_view summary, std::optional<std::vector<std::string>> arguments)
    : parser_(std::make_unique<Parser>()) {
  parser_->app.name(str("infer {}", command))->description(std::string(summary))->get_formatter()->column_width(38);
  parser_->only_describes = !arguments;
  if (arguments) parser_->arguments = std::move(*arguments);
  parser_->usage.flags.push_back({{"-h", "--help"}, "", "Print the flags and an example"});
  add("-v,--verbose", parser_->verbose, "Say more on stderr");
  add("-q,--quiet", parser_->quiet, "Say nothing on stderr but errors");
}

Flags::~Flags() = default;

void Flags::group(const std::string& heading) { parser_->heading = heading; }

void Flags::add_switch(const std::string& spec, bool& target, const std::string& help) {
  std::string text = help;
  const std::string names = parser_->declare(spec, "", text);
  parser_->app
      .add_flag_callback(
          names, [&target] { target = true; }, text)
      ->group(parser_->heading);
}

void Flags::add_reader(const std::string& spec, const std::string& help, const Reader& read) {
  const std::vector<std::string_view> words = split(spec, ' ');
  std::string text = help;
  const std::string names = parser_->declare(words.front(), words.back(), text);
  const auto read_all = [read, flag = std::string(split(names, ',').front())](const CLI::results_t& values) {
    for (const std::string& value : values) read(flag, value);
    return true;
  };
  CLI::Option* option = parser_->app.add_option(names, read_all, text);
  if (names.starts_with('-')) {
    option->type_name(std::string(words.back()))->group(parser_->heading)->take_all();
  } else {
    option->required();
  }
}

void Flags::add_choice(const std::string& spec, std::string& target, const std::string& help) {
  add_reader(spec, help, [&target, spec](std::string_view flag, const std::string& text) {
    const std::vector<std::string_view> choices = split(split(spec, ' ').back(), '|');
    target = lower_case(text);
    if (std::ranges::count(choices, target) == 0) {
      throw UsageError("{} takes one of {}, not {}", flag, join(choices, ", "), quote(text));
    }
  });
}

void Flags::offer(const std::vector<std::string_view>& choices) {
  parser_->usage.flags.back().choices.assign(choices.begin(), choices.end());
}

void Flags::add_words(const std::string& usage, std::vector<std::string>& words, const std::string& help) {
  parser_->usage.flags.push_back({{usage}, usage, help});
  parser_->words = usage;
  parser_->app.add_option(kWords, words, help)->type_name(usage);
}

void Flags::add_optional(const std::string& spec, std::optional<std::string>& target,
                         bool (*is_value)(const std::string&), const std::string& help) {
  parser_->value_tests[std::string(split(spec, ' ').front())] = is_value;
  add_reader(spec, help, [&target](auto /*flag*/, const std::string& text) { target = text == kNoValue ? "" : text; });
}

bool Flags::parse(const std::string& example) {
  parser_->usage.example = example;
  if (parser_->only_describes) return false;
  CLI::App& app = parser_->app;
  app.footer("Example:\n  " + example);
  parser_->replace_aliases();
  std::ranges::reverse(parser_->arguments);  // as CLI11 takes them
  try {
    app.parse(parser_->arguments);
  } catch (const CLI::CallForHelp&) {
    print(parser_->help());
    return false;
  } catch (const CLI::ExtrasError&) {
    throw parser_->unexpected(app.remaining().at(0));
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see `{} --help`", error.what(), app.get_name());
  }
  log::set_level(parser_->quiet ? log::Level::error : parser_->verbose ? log::Level::debug : log::Level::info);
  return true;
}

const Usage& Flags::usage() const { return parser_->usage; }

uint64_t parse_size(std::string_view flag, const std::string& text) {
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit = lower_case(end);
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit[0]);
  const bool known = power != std::string_view::npos && (unit.size() < 2 || unit.substr(1) == "i");
  for (size_t i = 0; known && i < power; ++i) bytes *= unit.size() == 2 ? 1024 : 1000;
  if (!known || !(bytes >= 1 && bytes < 1e19))
    throw UsageError("{} takes a size such as 4GB, not {}", flag, quote(text));
  return static_cast<uint64_t>(bytes);
}

}  // namespace infer::cli
