// How far a long job has come, and how long it has left.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/stopwatch.h"

namespace infer::cli {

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
