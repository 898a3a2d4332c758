#include "tools/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"

namespace infer::cli {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<int> deferrals = 0;
std::atomic<bool> interrupted = false;

void on_interrupt(int /*signal*/) {
  if (deferrals == 0 || interrupted.exchange(true)) _exit(130);
}

void on_termination(int signal) {
  if (deferrals > 0 && !interrupted.exchange(true)) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_lost_page(int /*signal*/) {
  constexpr std::string_view kMessage = "error: a model file was shortened or became unreadable while in use\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

}  // namespace

std::string without_controls(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const utf8::Character next = utf8::first(text);
    const bool is_control =
        (next.code < ' ' && next.code != '\n' && next.code != '\t') || (next.code >= 0x7f && next.code < 0xa0);
    if (next.code != '\r') utf8::append(safe, is_control ? utf8::kReplacement : next.code);
    text.remove_prefix(next.length);
  }
  return safe;
}

void print(std::string_view text) {
  isatty(STDOUT_FILENO) != 0 ? print_styled(without_controls(text)) : print_styled(text);
}

void print_styled(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw ClosedPipe();
    } else if (errno == EINTR) {
      check_interrupt();
    } else {
      throw Error("cannot write the output: {}", last_system_error());
    }
  }
}

void print_json(const Json& value) { print(dump_json(value) + "\n"); }

ScreenSize screen_size(int descriptor) {
  winsize size{};
  const bool is_known = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return is_known ? ScreenSize{size.ws_row, size.ws_col} : ScreenSize{24, 80};
}

void handle_signal(int signal, void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

void install_signal_handlers() {
  handle_signal(SIGINT, on_interrupt);
  handle_signal(SIGTERM, on_termination);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) handle_signal(SIGHUP, on_termination);  // nohup is obeyed
  handle_signal(SIGBUS, on_lost_page);
  handle_signal(SIGPIPE, SIG_IGN);
  handle_signal(SIGXFSZ, SIG_IGN);
}

DeferredInterrupt::DeferredInterrupt() { ++deferrals; }

DeferredInterrupt::~DeferredInterrupt() { --deferrals; }

void check_interrupt() {
  if (interrupted) throw Interrupted();
}

const std::atomic<bool>* interrupt_flag() { return &interrupted; }

std::string human_duration(double seconds) {
  const auto whole = static_cast<uint64_t>(seconds);
  if (whole < 3600) return str("{}:{:02}", whole / 60, whole % 60);
  return str("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

ProgressBar::ProgressBar(Unit unit)
    : unit_(unit), wanted_(isatty(STDERR_FILENO) != 0 && log::enabled(log::Level::info)) {}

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
  const size_t width = screen_size(STDERR_FILENO).columns - 1;
  const size_t room = std::min(what.size(), width - std::min(width, figures.size()));
  const std::string line = printable(utf8::repaired(what.substr(what.size() - room))) + figures;
  std::fputs(str("\r{}\x1b[K", line.substr(0, width)).c_str(), stderr);
  drawn_ = true;
}

void ProgressBar::erase() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace infer::cli
