// What the process does on Ctrl-C and other signals.
#pragma once

#include <atomic>

namespace infer::cli {

/// Without SA_RESTART among the flags, a blocked call returns.
void handle_signal(int signal, void (*handler)(int), int flags = 0);
void install_signal_handlers();

/// Reading a mapped page that its file has lost ends the program with an error. After this call it gives zeros, so
/// a FileWatch must be checked before any result is used.
void read_lost_pages_as_zeros();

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

}  // namespace infer::cli
