#include "tools/terminal/terminal.h"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/variables.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

constexpr std::array kFatalSignals = {SIGTERM, SIGHUP, SIGQUIT, SIGBUS, SIGSEGV, SIGABRT, SIGILL, SIGFPE};
constexpr std::array kOwnSignals = {SIGINT, SIGTSTP};

// A signal handler can reach nothing but globals.
termios original_modes;
int screen_descriptor;
bool has_escapes;
bool is_styled;
std::array<struct sigaction, NSIG> earlier_actions;
std::atomic<bool> was_interrupted;
std::atomic<bool> has_continued;

bool is_dumb() { return variable({"TERM"}) == "dumb"; }

void send(std::string_view escapes) {
  if (has_escapes) Terminal::write(escapes);
}

void enter(const termios& modes) {
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  send("\x1b[?2004h");
}

void leave() {
  if (is_styled) send("\x1b[0m");
  send("\x1b[?2004l");
  tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
}

bool wait_for_input(int milliseconds) {
  pollfd request = {STDIN_FILENO, POLLIN, 0};
  return poll(&request, 1, milliseconds) > 0;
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

bool is_interactive() {
  return isatty(STDIN_FILENO) != 0 && (isatty(STDERR_FILENO) != 0 || isatty(STDOUT_FILENO) != 0);
}

bool takes_styles(int descriptor) { return isatty(descriptor) != 0 && !is_dumb() && variable({"NO_COLOR"}).empty(); }

Terminal::Terminal() {
  tcgetattr(STDIN_FILENO, &original_modes);
  screen_descriptor = isatty(STDERR_FILENO) != 0 ? STDERR_FILENO : STDOUT_FILENO;
  has_escapes = !is_dumb();
  is_styled = takes_styles(screen_descriptor);
  for (const int signal : kOwnSignals) sigaction(signal, nullptr, &earlier_actions[signal]);
  for (const int signal : kFatalSignals) {
    sigaction(signal, nullptr, &earlier_actions[signal]);
    if (earlier_actions[signal].sa_handler != SIG_IGN) handle_signal(signal, on_fatal, 0);
  }
  handle_signal(
      SIGINT, [](int /*signal*/) { was_interrupted = true; }, 0);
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

int Terminal::screen() { return screen_descriptor; }

void Terminal::write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(screen_descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) text.remove_prefix(written);
  }
}

ScreenSize Terminal::size() { return screen_size(screen_descriptor); }

bool Terminal::takes_escapes() { return has_escapes; }

std::atomic<bool>& Terminal::interrupted() { return was_interrupted; }

bool Terminal::was_continued() { return has_continued.exchange(false); }

bool Terminal::has_input() { return wait_for_input(0); }

std::optional<int> Terminal::read_byte() {
  // A signal may reach another thread, or come just before the wait, so the flags are looked at now and then.
  constexpr int kPatienceMs = 100;
  while (!was_interrupted && !has_continued) {
    if (!wait_for_input(kPatienceMs) || was_interrupted) continue;
    unsigned char byte = 0;
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count == 1) return byte;
    if (count == 0 || (errno != EINTR && errno != EAGAIN)) return EOF;
  }
  return std::nullopt;
}

}  // namespace infer::cli
