#include "tools/flags/command_line.h"

#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <utility>

#include "base/format.h"
#include "base/strings.h"
#include "base/variables.h"
#include "hub/gguf_files.h"
#include "hub/names.h"
#include "tools/commands/commands.h"
#include "tools/flags/foreign_flags.h"
#include "tools/flags/suggestion.h"

namespace infer::cli {
namespace {

bool path_exists(const std::string& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

std::optional<double> number_in(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0' ? std::optional(number) : std::nullopt;
}

/// `choices` is a list such as "a|b".
bool is_one_of(const std::string& value, std::string_view choices) {
  return std::ranges::any_of(split(choices, '|'), [&](std::string_view choice) {
    if (choice.size() > 1 && choice.ends_with('*')) return value.starts_with(choice.substr(0, choice.size() - 1));
    return value == choice || (number_in(value) && number_in(value) == number_in(std::string(choice)));
  });
}

std::string with_value(std::string_view pattern, const std::string& value) {
  return pattern.ends_with("{}") ? std::string(pattern.substr(0, pattern.size() - 2)) + value : std::string(pattern);
}

/// A comma in the name of a file separates nothing, even if a scale follows the name.
std::vector<std::string_view> items_of(const std::string& list) {
  if (path_exists(list) || path_exists(list.substr(0, list.rfind(':')))) return {list};
  return split(list, ',');
}

/// One argument, as in --temp, --temp=0 and -n5.
struct TypedFlag {
  std::string spelling;
  std::string name;  ///< llama.cpp takes --top_k for --top-k
  std::optional<std::string> joined_value;

  /// Nothing for "-", for a negative number, and for a text such as "- a list".
  static std::optional<TypedFlag> of(const std::string& argument) {
    if (argument.size() < 2 || argument[0] != '-' || number_in(argument.substr(0, 2))) return std::nullopt;
    const bool is_long = argument[1] == '-' || std::isalpha(static_cast<unsigned char>(argument[2])) != 0;
    const size_t end = is_long ? argument.find('=') : 2;
    TypedFlag flag = {argument.substr(0, end), argument.substr(0, end)};
    if (flag.name.find_first_of(kBlanks) != std::string::npos) return std::nullopt;
    std::ranges::replace(flag.name, '_', '-');
    if (end < argument.size()) flag.joined_value = argument.substr(is_long ? end + 1 : end);
    return flag;
  }
};

/// `word` is from a foreign flag's spec.
bool fits_word(const std::string& value, std::string_view word) {
  if (word == "N") return number_in(value).has_value();
  return lower_case(word) == word ? is_one_of(value, word) : !TypedFlag::of(value);
}

class CommandLineReader {
 public:
  CommandLineReader(const std::string& command, const Usage& usage, std::span<const std::string> arguments)
      : command_(command), usage_(usage), rest_(arguments), takes_model_(own("--model") != nullptr) {}

  CommandLine read() {
    while (!rest_.empty() && rest_.front() != "--") {
      const std::string& argument = take();
      const std::optional<TypedFlag> flag = TypedFlag::of(argument);
      flag ? read_flag(*flag) : line_.words.push_back(argument);
    }
    if (!rest_.empty()) line_.words.insert(line_.words.end(), rest_.begin() + 1, rest_.end());
    if (takes_model_) name_model();
    report_missing();
    return line_;
  }

 private:
  const std::string& take() { return std::exchange(rest_, rest_.subspan(1)).front(); }

  const Usage::Flag* own(std::string_view name) const {
    const auto has_name = [&](const Usage::Flag& flag) { return std::ranges::count(flag.spellings, name) > 0; };
    const auto found = std::ranges::find_if(usage_.flags, has_name);
    return found == usage_.flags.end() ? nullptr : &*found;
  }

  void give(const Usage::Flag& flag, const std::optional<std::string>& value) {
    const std::string& name = flag.main_spelling();
    has_prompt_ = has_prompt_ || &flag == own("--prompt");
    if (&flag == own("--model")) {
      if (model_) pass_model(*model_);
      model_ = value;
    } else if (flag.value.empty()) {
      line_.flags.push_back(value ? str("{}={}", name, *value) : name);
    } else {
      line_.flags.insert(line_.flags.end(), {name, value.value_or("")});
    }
  }

  void read_flag(const TypedFlag& typed) {
    const Usage::Flag* flag = own(typed.name);
    const ForeignFlag* unfitting = nullptr;
    for (const ForeignFlag& row : takes_model_ ? foreign_flags() : std::span<const ForeignFlag>()) {
      if (!is_about(row, typed.name, flag != nullptr)) continue;
      if (read_foreign(row, typed)) return;
      unfitting = &row;
    }
    if (flag != nullptr) return read_own(*flag, typed);
    if (unfitting == nullptr) return unknown_.push_back(typed.spelling);
    const bool has_value = typed.joined_value || (!rest_.empty() && !TypedFlag::of(rest_.front()));
    line_.faults.push_back(
        has_value ? str("{} cannot take {}", typed.spelling, quote(typed.joined_value ? *typed.joined_value : take()))
                  : str("{} needs a value", typed.spelling));
  }

  /// A flag's value is never touched, whatever it looks like.
  void read_own(const Usage::Flag& flag, const TypedFlag& typed) {
    if (typed.joined_value || flag.value.empty()) return give(flag, typed.joined_value);
    if (!rest_.empty() && (flag.is_value == nullptr || flag.is_value(rest_.front()))) return give(flag, take());
    if (flag.is_value != nullptr) return give(flag, std::nullopt);
    line_.faults.push_back(str("{0} needs a value: {0} {1}", typed.spelling, flag.value));
  }

  bool is_about(const ForeignFlag& row, const std::string& name, bool is_own) const {
    if (std::ranges::count(split(row.spec, ' '), name) == 0) return false;
    if (row.action == ForeignFlag::Action::rename)
      return own(row.text.substr(0, row.text.find_first_of(" ,"))) != nullptr;
    return !is_own || row.action < ForeignFlag::Action::ignore;
  }

  /// False, with nothing taken, if the values do not fit the row.
  bool read_foreign(const ForeignFlag& row, const TypedFlag& typed) {
    std::vector<std::string> values;
    size_t taken = 0;
    for (std::string_view word : split(row.spec, ' ')) {
      if (word.starts_with('-')) continue;
      const bool is_optional = word.starts_with('[');
      if (is_optional) word = word.substr(1, word.size() - 2);
      if (typed.joined_value && values.empty()) {
        if (!fits_word(values.emplace_back(*typed.joined_value), word)) return false;
      } else if (taken < rest_.size() && fits_word(rest_[taken], word)) {
        values.push_back(rest_[taken++]);
      } else if (!is_optional) {
        return false;
      }
    }
    const std::string value = join(values, ":");
    if (row.only_values && !is_one_of(value, *row.only_values)) return false;
    rest_ = rest_.subspan(taken);
    // Ollama turns a switch off as in --hidethinking=false.
    if (values.empty() && typed.joined_value.value_or("true") != "true") return typed.joined_value == "false";
    if (row.neutral_values && is_one_of(value, *row.neutral_values)) return true;
    for (const std::string_view item : row.is_list ? items_of(value) : std::vector<std::string_view>{value})
      obey(row, typed.spelling, row.is_repository ? hub::as_repository(std::string(item)) : std::string(item));
    return true;
  }

  void obey(const ForeignFlag& row, const std::string& spelling, const std::string& value) {
    switch (row.action) {
      case ForeignFlag::Action::rename:
        for (const std::string_view ours : split(row.text, ',')) {
          const std::vector<std::string_view> parts = split(ours, ' ');
          give(*own(parts[0]), parts.size() > 1 ? std::optional(with_value(parts[1], value)) : std::nullopt);
        }
        break;
      case ForeignFlag::Action::set_variable: {
        const std::vector<std::string_view> parts = split(row.text, '=');
        set_variable(std::string(parts[0]), with_value(parts[1], value));
        break;
      }
      case ForeignFlag::Action::name_repository:
        if (repository_ && !file_) pass_model(hub::as_repository(*repository_));
        repository_ = value;
        break;
      case ForeignFlag::Action::name_file: file_ = value; break;
      case ForeignFlag::Action::ignore: break;
      case ForeignFlag::Action::warn: line_.warnings.push_back(str("{} is ignored: {}", spelling, row.text)); break;
      case ForeignFlag::Action::refuse:
        refused_[row.text].push_back(row.neutral_values ? str("{} {}", spelling, quote(value)) : spelling);
        break;
    }
  }

  void name_model() {
    // Older model cards name the repository's file with -m.
    if (repository_ && !file_ && model_ && hub::is_gguf(*model_) && !path_exists(*model_))
      file_ = std::filesystem::path(*std::exchange(model_, std::nullopt)).filename().string();
    if (repository_ && file_) {
      model_ = hub::as_repository(str("{}:{}", repository_->substr(0, repository_->find(':')), *file_));
    } else if (file_) {
      line_.faults.emplace_back("--hf-file needs its repository in -hf");
    } else if (repository_ && !model_) {
      model_ = hub::as_repository(*repository_);
    }
    // The other words may be the values of unknown flags.
    if (unknown_.empty() && !usage_.has_own_words) read_words();
    if (model_) pass_model(*model_);
  }

  void pass_model(const std::string& model) { line_.flags.insert(line_.flags.end(), {"--model", model}); }

  void read_words() {
    std::vector<std::string>& words = line_.words;
    if (words.empty()) return;
    if (command_ == "infer run" && find_command(words[0]) != nullptr && (model_ || !path_exists(words[0])))
      return line_.faults.push_back(str("the command goes before the flags: infer {} ...", words[0]));
    const bool has_model_flag = model_.has_value();
    if (!has_model_flag) {
      model_ = words[0];
      words.erase(words.begin());
    }
    const bool takes_text = own("--prompt") != nullptr;
    if (words.empty()) return;
    const bool may_be_text = !has_model_flag || (repository_ && !(hub::is_gguf(words[0]) && path_exists(words[0])));
    if (takes_text && may_be_text && !has_prompt_) return;
    const std::string advice = !takes_text   ? str("see `{} --help`", command_)
                               : has_prompt_ ? "put the whole text after -p, in quotes"
                                             : "a model goes after -m, and a text after -p";
    line_.faults.push_back(str("{} was not expected; {}", quote(words[0]), advice));
  }

  /// Empty if nothing is near.
  std::string advice_on(const std::string& typed) const {
    if ((typed == "-m" || typed == "--model") && std::ranges::any_of(usage_.flags, &Usage::Flag::is_positional))
      return str("`{}` takes its model without {}", command_, typed);
    std::vector<std::string> known;
    for (const Usage::Flag& flag : usage_.flags) {
      if (flag.is_positional() && lower_case(flag.value).find(str("[{}]", typed.substr(2))) != std::string::npos)
        return str("`{}` takes {}, without {}", command_, flag.value, typed);
      if (!flag.is_positional()) known.insert(known.end(), flag.spellings.begin(), flag.spellings.end());
    }
    const std::optional<std::string> nearest = nearest_word(typed, known);
    return nearest ? str("did you mean {}?", *nearest) : "";
  }

  /// The unknown and the refused flags go before the other faults.
  void report_missing() {
    std::vector<std::string> faults;
    const std::string see_help = str("see `{} --help`", command_);
    if (unknown_.size() == 1) {
      const std::string advice = advice_on(unknown_[0]);
      faults.push_back(str("unknown flag {}; {}", quote(unknown_[0]), advice.empty() ? see_help : advice));
    } else if (!unknown_.empty()) {
      std::vector<std::string> items;
      for (const std::string& typed : unknown_) {
        const std::string advice = advice_on(typed);
        items.push_back(advice.empty() ? quote(typed) : str("{} ({})", quote(typed), advice));
      }
      faults.push_back(str("unknown flags {}; {}", join(items, ", "), see_help));
    }
    for (const auto& [reason, flags] : refused_)
      faults.push_back(str("{} {} not supported ({})", join(flags, ", "), flags.size() > 1 ? "are" : "is", reason));
    line_.faults.insert(line_.faults.begin(), faults.begin(), faults.end());
  }

  const std::string& command_;
  const Usage& usage_;
  std::span<const std::string> rest_;
  bool takes_model_;

  CommandLine line_;
  std::optional<std::string> model_, repository_, file_;
  bool has_prompt_ = false;
  std::vector<std::string> unknown_;
  std::map<std::string_view, std::vector<std::string>> refused_;  ///< by the reason
};

}  // namespace

CommandLine read_command_line(const std::string& command, const Usage& usage, std::span<const std::string> arguments) {
  return CommandLineReader(command, usage, arguments).read();
}

}  // namespace infer::cli
