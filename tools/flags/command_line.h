// From the arguments as they were typed, in our spelling or another program's, to a command's own flags.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/flags/flags.h"

namespace infer::cli {

struct CommandLine {
  std::vector<std::string> flags;  ///< each in its main spelling, and followed by its value
  std::vector<std::string> words;  ///< the positional arguments, but for a model
  std::vector<std::string> faults;
  std::vector<std::string> warnings;
};

/// A command that has --model also takes the model as its first word, and the flags of foreign_flags.h.
CommandLine read_command_line(const std::string& command, const Usage& usage, std::span<const std::string> arguments);

}  // namespace infer::cli
