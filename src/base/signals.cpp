#include "base/signals.h"

#include <cstdlib>
#include <exception>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/signal_handling.h"

namespace infer {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<int> deferrals = 0;
std::atomic<bool> is_interrupted = false;
const Descriptor& errors_for_handlers = standard(Stream::err);

[[noreturn]] void fail_at_once(std::string_view line) {
  errors_for_handlers.write_some(line);
  std::_Exit(1);
}

}  // namespace

bool signal_handling::defer_interrupt() { return deferrals > 0 && !is_interrupted.exchange(true); }

void signal_handling::fail_for_lost_page() {
  fail_at_once("error: a model file was shortened or became unreadable while in use\n");
}

// Memory can run out where nothing may throw: destroying a large JSON value needs some.
void signal_handling::fail_for_exception() {
  try {
    if (const std::exception_ptr cause = std::current_exception()) std::rethrow_exception(cause);
  } catch (const std::bad_alloc&) {
    fail_at_once("error: out of memory\n");
  } catch (const std::exception& error) {
    errors_for_handlers.write(str("error: {}\n", printable(error.what())));
  }
  std::abort();
}

DeferredInterrupt::DeferredInterrupt() { ++deferrals; }

DeferredInterrupt::~DeferredInterrupt() { --deferrals; }

void check_interrupt() {
  if (is_interrupted) throw Interrupted();
}

const std::atomic<bool>* interrupt_flag() { return &is_interrupted; }

}  // namespace infer
