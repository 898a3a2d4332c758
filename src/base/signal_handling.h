// What the handlers of each system share. All of it may be called from a signal handler.
#pragma once

namespace infer::signal_handling {

/// False if the process must end now.
bool defer_interrupt();
[[noreturn]] void fail_for_lost_page();
/// For std::set_terminate.
[[noreturn]] void fail_for_exception();

}  // namespace infer::signal_handling
