// The API keys of a server, from flags, a file and the environment.
#pragma once

#include "tools/flags/flags.h"

namespace infer::cli {

class KeyFlags {
 public:
  KeyFlags(Flags& flags, const std::string& help);

  /// After parsing.
  std::vector<std::string> all() const;

 private:
  std::vector<std::string> keys_;
  std::optional<std::string> file_;
};

}  // namespace infer::cli
