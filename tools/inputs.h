// What several commands take: a model, a text, and the machine's flags.
#pragma once

#include <optional>
#include <string>

#include "hub/hub.h"
#include "infer/engine.h"
#include "tools/flags.h"

namespace infer::cli {

/// "4GB", "512 MiB" or a number of bytes.
uint64_t parse_size(std::string_view flag, const std::string& text);

void add_model_flag(Flags& flags, std::string& model);

/// The local path of a model, after any download, which says its size and shows its progress.
std::string fetch_model(const std::string& model, hub::Options options = {});

void add_machine_flags(Flags& flags, EngineOptions& options);

/// "cpu (avx2)" or "reference".
std::string backend_name(const EngineOptions& resolved);

/// A text that people wrote: its line ends become LF.
std::string read_prose(const std::string& path);

/// A file's text as a message: without the line end and the blank lines that close it.
std::string_view as_message(std::string_view text);

/// A prompt, and then a file's text.
std::string with_file(std::string_view text, std::string_view file);

/// -p, -f and piped standard input.
class PromptFlags {
 public:
  explicit PromptFlags(Flags& flags);

  /// No flag gives a text, and stdin is a terminal.
  bool is_absent() const;
  /// Files are read with `read`.
  std::string text(std::string (*read)(const std::string& path)) const;
  const std::optional<std::string>& file() const { return file_; }
  /// With the escapes replaced, if -e was given.
  std::string escaped(const std::string& text) const;
  bool ends_with_file() const { return file_ || !prompt_; }

 private:
  std::optional<std::string> prompt_;
  std::optional<std::string> file_;
  bool escapes_ = false;
};

}  // namespace infer::cli
