// The terminal while a chat has it: its modes, its signals, and their restoring however the process ends.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>

#include "tools/terminal/console.h"

namespace infer::cli {

/// Whether a person is typing: stdin is a terminal, and so is stderr or stdout.
bool is_interactive();

/// Whether this stream is a terminal that takes styles, and NO_COLOR is not set.
bool takes_styles(int descriptor);

/// Only one may live. Keys are not echoed, a paste comes between markers, and Ctrl-C only sets a flag.
class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// Where the message being edited is shown: stderr, unless that was redirected.
  static int screen();
  static void write(std::string_view text);
  static ScreenSize size();
  /// False on a dumb terminal.
  static bool takes_escapes();

  static std::atomic<bool>& interrupted();
  /// Whether the process was stopped and continued since the last call.
  static bool was_continued();

  static bool has_input();
  /// Waits for a byte. Gives nothing after Ctrl-C or a stop, and EOF at a hang-up.
  static std::optional<int> read_byte();
};

}  // namespace infer::cli
