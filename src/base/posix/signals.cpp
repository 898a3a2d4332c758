#include "base/signals.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <exception>

#include "base/error.h"
#include "base/lost_pages.h"
#include "base/memory.h"
#include "base/posix/handle_signal.h"
#include "base/signal_handling.h"

namespace infer {
namespace {

std::atomic<bool> is_terminated = false;  // a signal handler can reach nothing but globals

void on_interrupt(int /*signal*/) {
  if (!signal_handling::defer_interrupt()) _exit(kInterruptedStatus);
}

void on_termination(int signal) {
  if (signal_handling::defer_interrupt()) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_caught_termination(int /*signal*/) { is_terminated = true; }

void on_lost_page(int /*signal*/) { signal_handling::fail_for_lost_page(); }

void replace_lost_page(int signal, siginfo_t* fault, void* /*context*/) {
  lost_pages::note(fault->si_addr);
  const size_t bytes = memory_page_bytes();
  void* page = static_cast<char*>(fault->si_addr) - reinterpret_cast<uintptr_t>(fault->si_addr) % bytes;
  if (fault->si_code != BUS_ADRERR ||
      mmap(page, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
    on_lost_page(signal);
}

}  // namespace

void install_signal_handlers() {
  handle_signal(SIGINT, on_interrupt);
  handle_signal(SIGTERM, on_termination);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) handle_signal(SIGHUP, on_termination);  // nohup is obeyed
  handle_signal(SIGBUS, on_lost_page);
  std::set_terminate(signal_handling::fail_for_exception);
  handle_signal(SIGPIPE, SIG_IGN);
  handle_signal(SIGXFSZ, SIG_IGN);
}

void read_lost_pages_as_zeros() {
  struct sigaction action {};
  action.sa_sigaction = replace_lost_page;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

const std::atomic<bool>& catch_termination() {
  handle_signal(SIGTERM, on_caught_termination, static_cast<int>(SA_RESETHAND));
  return is_terminated;
}

}  // namespace infer
