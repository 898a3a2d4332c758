// What the program does on Ctrl-C, on a request to end, and on a mapped page that cannot be read.
#pragma once

#include <atomic>

namespace infer {

void install_signal_handlers();

/// Reading a mapped page that its file has lost ends the program with an error. After this call it gives zeros, so
/// a FileWatch must be checked before any result is used. Windows lets nobody shorten a mapped file.
void read_lost_pages_as_zeros();

/// From now on, the first request to end only sets this flag. That is SIGTERM, or on Windows Ctrl-Break.
const std::atomic<bool>& catch_termination();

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

}  // namespace infer
