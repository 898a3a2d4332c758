// Declaring and parsing a command's flags. CLI11 is heavy to compile, so only flags.cpp sees it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace infer::cli {

/// Each throws a UsageError that names `flag` unless all of the text is one such value.
void parse_value(std::string_view flag, const std::string& text, std::string& value);
void parse_value(std::string_view flag, const std::string& text, int& value);
void parse_value(std::string_view flag, const std::string& text, unsigned long& value);
void parse_value(std::string_view flag, const std::string& text, unsigned long long& value);
void parse_value(std::string_view flag, const std::string& text, float& value);

template <class T>
void parse_value(std::string_view flag, const std::string& text, std::optional<T>& value) {
  parse_value(flag, text, value.emplace());
}

template <class T>
void parse_value(std::string_view flag, const std::string& text, std::vector<T>& values) {
  parse_value(flag, text, values.emplace_back());
}

/// What a command takes.
struct Usage {
  struct Flag {
    std::vector<std::string> spellings;  ///< or the name of a positional argument
    std::string value;                   ///< a word for it, or "a|b|c"; empty for a switch
    std::string help;
    std::string heading;
    std::vector<std::string> choices;  ///< for shells to offer
    /// If the value may be left out, this says whether the next argument is one.
    bool (*is_value)(const std::string&) = nullptr;
    bool is_hidden = false;

    /// The last that is not an alias such as "-sys".
    const std::string& main_spelling() const;
    bool is_positional() const { return !spellings.front().starts_with('-'); }
  };

  std::vector<Flag> flags;
  std::string example;
  bool has_own_words = false;  ///< its positional arguments are not a model and a text
};

/// A `spec` is the spellings, then a word for the value: "-t,--threads N". Spellings such as "-sys" are allowed. One
/// with no dash is a positional argument, and is required. The last of a repeated flag wins, unless it fills a vector.
/// A command with --model also takes the model as its first word, and the flags of llama.cpp and Ollama.
class Flags {
 public:
  /// Adds -h, -v and -q. Without arguments, parse() only completes usage(), and gives false.
  Flags(std::string_view command, std::string_view summary, std::optional<std::vector<std::string>> arguments);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;
  ~Flags();

  /// The heading in the help for the flags that follow.
  void group(const std::string& heading);

  template <class T>
  void add(const std::string& spec, T& target, const std::string& help) {
    if constexpr (std::is_same_v<T, bool>) {
      add_switch(spec, target, help);
    } else {
      add_reader(spec, help, [&target](auto flag, const std::string& text) { parse_value(flag, text, target); });
    }
  }

  void add_switch(const std::string& spec, bool& target, const std::string& help, bool if_given = true);
  /// The value must be one of those in the spec's last word, "a|b|c", or of `unlisted`, in any letter case.
  void add_choice(const std::string& spec, std::string& target, const std::string& help,
                  const std::vector<std::string_view>& unlisted = {});
  using Reader = std::function<void(std::string_view flag, const std::string& text)>;
  void add_reader(const std::string& spec, const std::string& help, const Reader& read);

  /// Values of the last flag that its spec does not list.
  void offer(const std::vector<std::string_view>& choices);
  /// Keeps the last flag out of the help, the man page and the completions.
  void hide();
  /// For readers. It is shown once, if the whole line turns out to be right.
  void warn(const std::string& warning);

  /// The words after a model that is given as a word, with spaces between. For a command with --prompt.
  void add_text(std::optional<std::string>& text);

  /// Any number of positional arguments. `usage` names them in the help.
  void add_words(const std::string& usage, std::vector<std::string>& words, const std::string& help);
  /// The next argument is the flag's value only if `is_value` says so. Without one, the target becomes empty.
  /// A second value is refused.
  void add_optional(const std::string& spec, std::optional<std::string>& target, bool (*is_value)(const std::string&),
                    const std::string& help);

  /// Fills the targets and sets the log level. Gives false if it printed the help instead, which ends with `example`.
  /// Throws one UsageError for all that is wrong.
  [[nodiscard]] bool parse(const std::string& example);
  const Usage& usage() const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

/// "4GB", "512 MiB" or a number of bytes.
uint64_t parse_size(std::string_view flag, const std::string& text);

}  // namespace infer::cli
