#include "base/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/posix/handle_signal.h"

namespace infer {
namespace {

constexpr std::array kFatalSignals = {SIGTERM, SIGHUP, SIGQUIT, SIGBUS, SIGSEGV, SIGABRT, SIGILL, SIGFPE};
constexpr std::array kOwnSignals = {SIGINT, SIGTSTP};

// A signal handler can reach nothing but globals.
termios original_modes;
bool is_styled;
std::array<struct sigaction, NSIG> earlier_actions;
std::atomic<bool> has_continued;

void send_escapes(std::string_view escapes) {
  if (Terminal::takes_escapes()) Terminal::write(escapes);
}

void enter(const termios& modes) {
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  send_escapes("\x1b[?2004h");
}

void leave() {
  if (is_styled) send_escapes("\x1b[0m");
  send_escapes("\x1b[?2004l");
  tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
}

void on_fatal(int signal) {
  leave();
  sigaction(signal, &earlier_actions[signal], nullptr);
  raise(signal);
}

void on_stop(int signal) {
  const int cause = errno;
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  leave();
  handle_signal(signal, SIG_DFL, 0);
  raise(signal);  // returns when the process is continued
  handle_signal(signal, on_stop, SA_RESTART | SA_NODEFER);
  enter(modes);
  has_continued = true;
  errno = cause;
}

}  // namespace

ScreenSize screen_size(Stream stream) {
  winsize size{};
  const bool is_known = ioctl(standard(stream).get(), TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return is_known ? ScreenSize{size.ws_row, size.ws_col} : ScreenSize();
}

Terminal::Terminal() {
  tcgetattr(STDIN_FILENO, &original_modes);
  is_styled = takes_styles(screen());  // which also settles what the handlers will ask
  for (const int signal : kOwnSignals) sigaction(signal, nullptr, &earlier_actions[signal]);
  for (const int signal : kFatalSignals) {
    sigaction(signal, nullptr, &earlier_actions[signal]);
    if (earlier_actions[signal].sa_handler != SIG_IGN) handle_signal(signal, on_fatal, 0);
  }
  handle_signal(
      SIGINT, [](int /*signal*/) { interrupted() = true; }, 0);
  handle_signal(SIGTSTP, on_stop, SA_RESTART | SA_NODEFER);

  termios modes = original_modes;
  modes.c_lflag &= ~(ECHO | ICANON);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  enter(modes);
}

Terminal::~Terminal() {
  leave();
  for (const int signal : kOwnSignals) sigaction(signal, &earlier_actions[signal], nullptr);
  for (const int signal : kFatalSignals) sigaction(signal, &earlier_actions[signal], nullptr);
}

bool Terminal::was_continued() { return has_continued.exchange(false); }

std::optional<int> Terminal::read_byte() {
  // A signal may reach another thread, or come just before the wait, so the flags are looked at now and then.
  constexpr int kPatienceMs = 100;
  while (!interrupted() && !has_continued) {
    if (!standard(Stream::in).wait_until_readable(kPatienceMs) || interrupted()) continue;
    unsigned char byte = 0;
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count == 1) return byte;
    if (count == 0 || (errno != EINTR && errno != EAGAIN)) return EOF;
  }
  return std::nullopt;
}

}  // namespace infer
