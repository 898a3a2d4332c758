// The terminal while a chat has it: its modes, its signals, and their restoring however the process ends.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/descriptor.h"

namespace infer {

/// Whether a person is typing: stdin is a terminal, and so is stderr or stdout.
bool is_interactive();

/// Whether this stream is a terminal that takes styles, and NO_COLOR is not set.
bool takes_styles(Stream stream);

struct ScreenSize {
  size_t rows = 24, columns = 80;
};

/// The default if the terminal does not say.
ScreenSize screen_size(Stream stream);

/// Only one may live, and Ctrl-C then only sets a flag. Keys are not echoed, and a paste comes between markers. On
/// Windows the console echoes and edits each line itself.
class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// Where the message being edited is shown: stderr, unless that was redirected.
  static Stream screen();
  static void write(std::string_view text) { standard(screen()).write(text); }
  static ScreenSize size() { return screen_size(screen()); }
  /// False on a dumb terminal.
  static bool takes_escapes();

  static std::atomic<bool>& interrupted();
  /// Whether the process was stopped and continued since the last call.
  static bool was_continued();

  static bool has_input() { return standard(Stream::in).wait_until_readable(0); }
  /// Waits for a byte. Gives nothing after Ctrl-C or a stop, and EOF at a hang-up.
  static std::optional<int> read_byte();
};

}  // namespace infer
