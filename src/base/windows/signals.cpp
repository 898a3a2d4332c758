#include "base/signals.h"

#include <exception>

#include "base/error.h"
#include "base/signal_handling.h"
#include "base/windows/win32.h"

namespace infer {
namespace {

// Windows calls a console's handlers on a thread of their own, the newest first, until one gives TRUE.
std::atomic<bool> is_terminated = false;

BOOL WINAPI on_console_event(DWORD event) {
  // Exiting in the usual way would run the drivers' clean-up beside threads that still use them.
  if (!signal_handling::defer_interrupt()) TerminateProcess(GetCurrentProcess(), kInterruptedStatus);
  CancelIoEx(win32::handle_of(standard(Stream::in)), nullptr);
  if (event >= CTRL_CLOSE_EVENT) Sleep(INFINITE);  // the process ends when this returns, or else in five seconds
  return TRUE;
}

BOOL WINAPI on_caught_termination(DWORD event) { return event == CTRL_BREAK_EVENT && !is_terminated.exchange(true); }

/// As when the disk of a mapped file is unplugged.
LONG WINAPI on_fault(EXCEPTION_POINTERS* fault) {
  if (fault->ExceptionRecord->ExceptionCode == EXCEPTION_IN_PAGE_ERROR) signal_handling::fail_for_lost_page();
  return EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

void install_signal_handlers() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);  // no dialogs, also when a GPU's trial crashes
  SetConsoleCtrlHandler(on_console_event, TRUE);
  AddVectoredExceptionHandler(0, on_fault);
  std::set_terminate(signal_handling::fail_for_exception);
}

void read_lost_pages_as_zeros() {}

const std::atomic<bool>& catch_termination() {
  SetConsoleCtrlHandler(on_caught_termination, TRUE);
  return is_terminated;
}

}  // namespace infer
