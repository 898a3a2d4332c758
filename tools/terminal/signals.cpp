#include "tools/terminal/signals.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "base/error.h"
#include "base/lost_pages.h"
#include "base/memory.h"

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

[[noreturn]] void fail_at_once(std::string_view line) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  _exit(1);
}

void on_lost_page(int /*signal*/) {
  fail_at_once("error: a model file was shortened or became unreadable while in use\n");
}

void replace_lost_page(int signal, siginfo_t* fault, void* /*context*/) {
  lost_pages::note(fault->si_addr);
  const size_t bytes = memory_page_bytes();
  void* page = static_cast<char*>(fault->si_addr) - reinterpret_cast<uintptr_t>(fault->si_addr) % bytes;
  if (fault->si_code != BUS_ADRERR ||
      mmap(page, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
    on_lost_page(signal);
}

/// Memory can run out where nothing may throw: destroying a large JSON value needs some.
void on_terminate() {
  try {
    if (const std::exception_ptr cause = std::current_exception()) std::rethrow_exception(cause);
  } catch (const std::bad_alloc&) {
    fail_at_once("error: out of memory\n");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", printable(error.what()).c_str());
  }
  std::abort();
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
  std::set_terminate(on_terminate);
  handle_signal(SIGPIPE, SIG_IGN);
  handle_signal(SIGXFSZ, SIG_IGN);
}

void read_lost_pages_as_zeros() {
  struct sigaction action {};
  action.sa_sigaction = replace_lost_page;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

DeferredInterrupt::DeferredInterrupt() { ++deferrals; }

DeferredInterrupt::~DeferredInterrupt() { --deferrals; }

void check_interrupt() {
  if (interrupted) throw Interrupted();
}

const std::atomic<bool>* interrupt_flag() { return &interrupted; }

}  // namespace infer::cli
