// The text that a command is given: in a flag, a file or a pipe.
#pragma once

#include <optional>
#include <string>

#include "tools/files/text_files.h"
#include "tools/flags/flags.h"

namespace infer::cli {

/// A file's text as a message: without the line end and the blank lines that close it.
std::string_view as_message(std::string_view text);

/// A prompt, and then a file's text.
std::string with_file(std::string_view text, std::string_view file);

void add_image_flag(Flags& flags, std::vector<std::string>& paths);

/// -p, -f, the words after the model, and piped standard input.
class PromptFlags {
 public:
  using ReadText = std::string (*)(const std::string& path, const std::string& encoding);

  explicit PromptFlags(Flags& flags);

  /// No argument gives a text, and stdin is a terminal.
  bool is_absent() const;
  /// Files are read with `read`.
  std::string text(ReadText read) const;
  /// What the arguments give a chat to start with. A pipe is left for its later messages.
  std::optional<std::string> first_message() const;
  const std::optional<std::string>& file() const { return file_; }
  const std::string& encoding() const { return encoding_; }
  /// With the escapes replaced, if -e was given.
  std::string escaped(const std::string& text) const;
  /// As if -e was given, unless --no-escape was.
  void escape_by_default() { escapes_ = true; }
  bool ends_with_file() const { return file_ || !(prompt_ || words_); }

 private:
  std::optional<std::string> given_text(ReadText read) const;

  std::optional<std::string> words_;
  std::optional<std::string> prompt_;
  std::optional<std::string> file_;
  std::string encoding_;
  bool escapes_ = false;
  bool keeps_backslashes_ = false;
};

}  // namespace infer::cli
