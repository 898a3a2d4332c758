#include "tools/signals.h"

#include <unistd.h>

#include <csignal>
#include <string_view>

#include "base/error.h"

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

}  // namespace infer::cli
