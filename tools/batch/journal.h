// A batch's output, and the state file beside it that lets the same command go on where it stopped.
//
// The state is brought up to date before lines are appended, so it covers every line in the output, and perhaps some
// that were never written. The output itself says how many are done.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "tools/batch/file_watches.h"
#include "tools/batch/requests.h"

namespace infer::cli {

/// The first `records` of the input, and their hash.
struct InputMark {
  size_t records = 0;
  std::string sha256;
};

class Journal {
 public:
  struct Earlier {
    Origin origin;
    InputMark input;
    int version;
  };

  /// `job` is an object of all that shapes the results, but the input and the origin. Throws if `path` holds the
  /// results of another job, or is being written. Stdout, a pipe or a device is written with no state.
  /// An earlier run's output stays the table that it is, or JSON lines, whatever `lines` says.
  Journal(std::string path, Json job, OutputLines lines, bool overwrite);

  static std::string state_path(const std::string& output) { return output + ".state"; }

  bool is_stdout() const { return !output_; }
  bool keeps_state() const { return keeps_state_; }

  /// How to go on after a stop.
  std::string advice() const;

  /// The run that is being resumed.
  const std::optional<Earlier>& earlier() const { return earlier_; }
  /// That run's origin, or without one the fresh one. It warns if the arithmetic changes.
  Origin origin_after(Origin fresh) const;
  /// Its next whole line, after any header. It lasts until the next call.
  std::optional<std::string_view> earlier_line();
  const OutputLines& lines() const { return lines_; }
  /// Throws the error for an output that must not be added to.
  [[noreturn]] void refuse(std::string_view why) const;

  /// Up to here, nothing was changed. Drops a torn last line, or with `overwrite` all of them.
  void begin(const Origin& origin, const InputMark& input);
  /// Appends whole lines, which answer the input up to the mark. Both throw if the output was changed from outside.
  void append(std::string_view lines, const InputMark& input);
  void finish();

 private:
  void read_state();
  void write_state(const Origin& origin, const InputMark& input);
  void print_watched(std::string_view lines);
  void check(bool succeeded, const std::string& path) const;

  std::string path_;
  Json job_;
  OutputLines lines_;
  bool overwrites_;
  Descriptor output_;
  bool keeps_state_ = false;
  Descriptor state_;
  std::optional<OutputWatch> watch_;
  StdoutWatch stdout_watch_;
  std::optional<Earlier> earlier_;
  std::string unread_;  ///< of the earlier output
  size_t unread_start_ = 0;
  uint64_t whole_bytes_ = 0;  ///< of the output, up to the end of a line
  size_t covered_ = 0;        ///< records, by the state
};

}  // namespace infer::cli
