// The process's streams and signals.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <string_view>

#include "base/json.h"
#include "base/progress.h"
#include "base/stopwatch.h"

namespace infer::cli {

/// Nobody reads stdout any more. The program ends quietly.
struct ClosedPipe : std::exception {};

/// Keeps line feeds and tabs, drops carriage returns, and puts U+FFFD for other control characters.
std::string without_controls(std::string_view text);

/// To stdout, at once. A terminal gets it without controls, so that no model can drive it.
void print(std::string_view text);
/// The same, but as it is.
void print_styled(std::string_view text);
void print_json(const Json& value);

/// Without SA_RESTART among the flags, a blocked call returns.
void handle_signal(int signal, void (*handler)(int), int flags = 0);
void install_signal_handlers();

struct ScreenSize {
  size_t rows, columns;
};

/// 24 by 80 if the terminal does not say.
ScreenSize screen_size(int descriptor);

/// Ctrl-C normally ends the process at once. While one of these lives there are files to clean up, so the first one
/// only makes check_interrupt() throw.
class DeferredInterrupt {
 public:
  DeferredInterrupt();
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt();
};

void check_interrupt();
/// Set when check_interrupt() would throw.
const std::atomic<bool>* interrupt_flag();

/// "1:05" or "2:01:05".
std::string human_duration(double seconds);

/// A line on stderr if that is a terminal, erased at the end.
class ProgressBar {
 public:
  enum class Unit { bytes, items, share };
  /// With this total, only the count is shown.
  static constexpr uint64_t kUnknown = UINT64_MAX;

  explicit ProgressBar(Unit unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  bool is_shown() const { return wanted_; }
  /// Also checks for an interrupt.
  void update(std::string_view what, uint64_t done, uint64_t total);
  Progress callback() {
    return [this](std::string_view what, uint64_t done, uint64_t total) { update(what, done, total); };
  }
  /// Frees the line for a message, until the next update.
  void erase();

 private:
  Unit unit_;
  bool wanted_;
  bool drawn_ = false;
  bool started_ = false;
  uint64_t done_at_start_ = 0;
  Stopwatch since_start_;
  Stopwatch since_drawing_;
};

}  // namespace infer::cli
