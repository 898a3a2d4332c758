// The kinds of failure. A message is one line: what went wrong, where, and what to do.
#pragma once

#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/format.h"

namespace infer {

/// The work cannot be done: a bad file, an unsupported model, a failed download. Exit status 1.
struct Error : std::runtime_error {
  template <class... Args>
  explicit Error(fmt::format_string<Args...> pattern, Args&&... arguments)
      : std::runtime_error(str(pattern, std::forward<Args>(arguments)...)) {}
};

/// An option or argument is wrong, whatever the files hold. Exit status 2.
struct UsageError : std::invalid_argument {
  template <class... Args>
  explicit UsageError(fmt::format_string<Args...> pattern, Args&&... arguments)
      : std::invalid_argument(str(pattern, std::forward<Args>(arguments)...)) {}
};

/// The user asked to stop. Thrown from progress callbacks, so that the work unwinds. Exit status 130.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

constexpr int kInterruptedStatus = 130;

/// What errno says.
std::error_code last_error_code();
inline std::string last_system_error() { return last_error_code().message(); }
/// Whether it says that a disk or a quota is full.
bool lacked_room();

}  // namespace infer
