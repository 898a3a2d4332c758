#include "tools/terminal/progress_bar.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/signals.h"
#include "base/terminal.h"
#include "base/utf8.h"
#include "tools/terminal/console.h"

namespace infer::cli {

std::string human_duration(double seconds) {
  const auto whole = static_cast<uint64_t>(seconds);
  if (whole < 3600) return str("{}:{:02}", whole / 60, whole % 60);
  return str("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

ProgressBar::ProgressBar(Unit unit)
    : unit_(unit), wanted_(standard(Stream::err).is_terminal() && log::enabled(log::Level::info)) {}

void ProgressBar::update(std::string_view what, uint64_t done, uint64_t total) {
  check_interrupt();
  if (!wanted_ || total == 0) return;
  if (done >= total) {
    started_ = false;
    return erase();
  }
  if (!started_ || done < done_at_start_) {
    started_ = true;
    done_at_start_ = done;
    since_start_ = {};
  }
  if (since_drawing_.seconds() < 0.1) return;
  since_drawing_ = {};

  const auto amount = [&](uint64_t count) { return unit_ == Unit::bytes ? human_bytes(count) : std::to_string(count); };
  constexpr size_t kCells = 20;
  const size_t full = done * kCells / total;
  const std::string count =
      unit_ == Unit::share ? str("{}%", 100 * done / total) : str("{} of {}", amount(done), amount(total));
  std::string figures = total == kUnknown
                            ? str(" {}", amount(done))
                            : str(" [{}{}] {}", std::string(full, '#'), std::string(kCells - full, '.'), count);
  if (done > done_at_start_) {
    const double rate = (done - done_at_start_) / since_start_.seconds();
    if (unit_ == Unit::bytes) figures += str(", {}/s", human_bytes(rate));
    if (unit_ == Unit::items) figures += str(", {:.{}f}/s", rate, rate < 10 ? 2 : 0);
    if (total != kUnknown) figures += str(", {} left", human_duration((total - done) / rate));
  }
  const size_t width = screen_size(Stream::err).columns - 1;
  const size_t room = std::min<size_t>(what.size(), left_after(width, figures.size()));
  const std::string line = printable(utf8::repaired(what.substr(what.size() - room))) + figures;
  standard(Stream::err).write(str("\r{}\x1b[K", line.substr(0, width)));
  drawn_ = true;
}

void ProgressBar::erase() {
  if (drawn_) standard(Stream::err).write("\r\x1b[K");
  drawn_ = false;
}

}  // namespace infer::cli
