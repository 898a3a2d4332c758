#include "tools/flags/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "tools/flags/command_line.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

constexpr const char* kWords = "ARGUMENTS";

/// CLI11 has no long names with one dash, so it never sees these.
bool is_one_dash_word(std::string_view name) { return name.size() > 2 && name[0] == '-' && name[1] != '-'; }

void add_once(std::vector<std::string>& messages, const std::string& message) {
  if (std::ranges::count(messages, message) == 0) messages.push_back(message);
}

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

const std::string& Usage::Flag::main_spelling() const {
  return *std::find_if_not(spellings.rbegin(), spellings.rend(), is_one_dash_word);
}

struct Flags::Parser {
  CLI::App app;
  std::vector<std::string> arguments;
  bool only_describes = false;
  Usage usage;
  std::string heading = "Options";
  CLI::Option* last_option = nullptr;
  std::string words;                     ///< their names, if any number of positional arguments is taken
  std::vector<std::string> model_words;  ///< stays empty: it only gives them a place in the help
  std::optional<std::string>* text = nullptr;
  CommandLine line;
  bool verbose = false;
  bool quiet = false;

  /// Records a flag and the aliases among its spellings, mentions those in the help, and returns the others.
  std::string declare(std::string_view spellings, std::string_view value, std::string& help) {
    Usage::Flag& flag =
        usage.flags.emplace_back(Usage::Flag{.value = std::string(value), .help = help, .heading = heading});
    std::vector<std::string_view> own;
    std::vector<std::string_view> others;
    for (const std::string_view name : split(spellings, ',')) {
      flag.spellings.emplace_back(name);
      (is_one_dash_word(name) ? others : own).push_back(name);
    }
    if (!others.empty()) help += str(" (also {})", join(others, ", "));
    return join(own, ",");
  }

  bool has(const std::string& flag) const { return app.get_option_no_throw(flag) != nullptr; }

  /// CLI11 allows a positional argument only one word for a name.
  std::string help() const {
    std::string page = app.help();
    if (words.empty()) return page;
    const std::string in_usage = str("[{}...]", kWords);
    page.replace(page.find(in_usage), in_usage.size(), words);
    const std::string in_list = str("{} {} ...", kWords, words);
    return page.replace(page.find(in_list), in_list.size(), str("{:{}}", words, in_list.size()));
  }

  /// Runs the readers, which add to the line's faults. False if the help was asked for.
  bool fill_targets() {
    std::vector<std::string> given = line.flags;
    given.emplace_back("--");
    if (usage.has_own_words) given.insert(given.end(), line.words.begin(), line.words.end());
    if (text != nullptr && !line.words.empty()) *text = join(line.words, " ");
    std::ranges::reverse(given);                                     // as CLI11 takes them
    const auto add_unless_follows = [&](const std::string& fault) {  // from another fault
      if (line.faults.empty()) line.faults.push_back(str("{}; see `{} --help`", fault, app.get_name()));
    };
    try {
      app.parse(given);
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ExtrasError&) {
      add_unless_follows(quote(app.remaining().back()) + " was not expected");
    } catch (const CLI::ParseError& error) {
      add_unless_follows(error.what());
    }
    return true;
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

void Flags::add_switch(const std::string& spec, bool& target, const std::string& help, bool if_given) {
  std::string text = help;
  const std::string names = parser_->declare(spec, "", text);
  const auto set = [&target, if_given] { target = if_given; };
  parser_->last_option = parser_->app.add_flag_callback(names, set, text)->group(parser_->heading);
}

void Flags::add_reader(const std::string& spec, const std::string& help, const Reader& read) {
  const std::vector<std::string_view> words = split(spec, ' ');
  std::string text = help;
  const std::string names = parser_->declare(words.front(), words.back(), text);
  const auto read_all = [this, read, flag = std::string(split(names, ',').front())](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        read(flag, value);
      } catch (const UsageError& error) {
        add_once(parser_->line.faults, error.what());
      }
    }
    return true;
  };
  CLI::Option* option = parser_->last_option = parser_->app.add_option(names, read_all, text);
  if (names.starts_with('-')) {
    option->type_name(std::string(words.back()))->group(parser_->heading)->take_all();
  } else {
    option->required();
  }
}

void Flags::add_choice(const std::string& spec, std::string& target, const std::string& help,
                       const std::vector<std::string_view>& unlisted) {
  add_reader(spec, help, [&target, spec, unlisted](std::string_view flag, const std::string& text) {
    const std::vector<std::string_view> choices = unlisted.empty() ? split(split(spec, ' ').back(), '|') : unlisted;
    target = lower_case(text);
    if (std::ranges::count(choices, target) == 0) {
      throw UsageError("{} takes one of {}, not {}", flag, join(choices, ", "), quote(text));
    }
  });
  if (!unlisted.empty()) offer(unlisted);
}

void Flags::offer(const std::vector<std::string_view>& choices) {
  parser_->usage.flags.back().choices.assign(choices.begin(), choices.end());
}

void Flags::hide() {
  parser_->usage.flags.back().is_hidden = true;
  parser_->last_option->group("");
}

void Flags::warn(const std::string& warning) { add_once(parser_->line.warnings, warning); }

void Flags::add_text(std::optional<std::string>& text) { parser_->text = &text; }

void Flags::add_words(const std::string& usage, std::vector<std::string>& words, const std::string& help) {
  parser_->usage.flags.push_back({{usage}, usage, help});
  parser_->words = usage;
  parser_->app.add_option(kWords, words, help)->type_name(usage);
}

void Flags::add_optional(const std::string& spec, std::optional<std::string>& target,
                         bool (*is_value)(const std::string&), const std::string& help) {
  add_reader(spec, help, [&target](std::string_view flag, const std::string& text) {
    if (!target.value_or("").empty() && !text.empty()) throw UsageError("give {} one value, not several", flag);
    if (!target || !text.empty()) target = text;
  });
  parser_->usage.flags.back().is_value = is_value;
}

bool Flags::parse(const std::string& example) {
  Parser& parser = *parser_;
  parser.usage.has_own_words = !parser.has("--model") || !parser.words.empty();
  if (parser.text != nullptr) {
    add_words("[MODEL [TEXT...]]", parser.model_words, "In place of -m and -p");
  } else if (!parser.usage.has_own_words) {
    add_words("[MODEL]", parser.model_words, "In place of -m");
  }
  parser.usage.example = example;
  parser.line = read_command_line(parser.app.get_name(), parser.usage, parser.arguments);
  std::erase_if(parser.usage.flags, [](const Usage::Flag& flag) { return flag.is_hidden; });
  if (parser.only_describes) return false;

  const bool goes_on = parser.fill_targets();
  if (!parser.line.faults.empty()) throw UsageError("{}", join(parser.line.faults, "; "));
  if (!goes_on) {
    parser.app.footer("Example:\n  " + example);
    print(parser.help());
    return false;
  }
  log::set_level(parser.quiet ? log::Level::error : parser.verbose ? log::Level::debug : log::Level::info);
  for (const std::string& warning : parser.line.warnings) log::warning("{}", warning);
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
