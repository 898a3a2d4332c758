// Setting a signal's handler.
#pragma once

#include <csignal>

namespace infer {

/// Without SA_RESTART among the flags, a blocked call returns.
inline void handle_signal(int signal, void (*handler)(int), int flags = 0) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

}  // namespace infer
