// How each coding agent is pointed at a server for one run, with no change to its own settings.
#pragma once

#include <span>

#include "base/process.h"

namespace infer::cli {

struct AgentTarget {
  std::string url;
  std::string key;  ///< it must stay out of the arguments, which other users can see
  std::string model;
  size_t context;
  const TemporaryFolder& folder;  ///< for files that last as long as the run
};

struct Agent {
  std::string_view name;  ///< of its program
  std::string_view how_to_install;
  /// About the tokens of its own instructions and tools.
  size_t first_prompt;
  bool needs_tools;
  /// Adds to what the user has given.
  void (*point_at)(const AgentTarget& target, std::vector<std::string>& arguments, Environment& environment);
};

std::span<const Agent> agents();

}  // namespace infer::cli
