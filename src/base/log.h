// Notes and warnings, one line each, on stderr.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/format.h"

namespace infer::log {

enum class Level { debug, info, warning, error };

/// Messages below this level are dropped. It starts at `warning`.
void set_level(Level level);
bool enabled(Level level);
void write(Level level, std::string_view message);

/// While it lives, this thread's warnings are also added to a list.
class WarningRecorder {
 public:
  explicit WarningRecorder(std::vector<std::string>& list);
  WarningRecorder(const WarningRecorder&) = delete;
  WarningRecorder& operator=(const WarningRecorder&) = delete;
  ~WarningRecorder();
};

template <class... Args>
void debug(fmt::format_string<Args...> pattern, Args&&... arguments) {
  write(Level::debug, str(pattern, std::forward<Args>(arguments)...));
}

template <class... Args>
void info(fmt::format_string<Args...> pattern, Args&&... arguments) {
  write(Level::info, str(pattern, std::forward<Args>(arguments)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> pattern, Args&&... arguments) {
  write(Level::warning, str(pattern, std::forward<Args>(arguments)...));
}

}  // namespace infer::log
