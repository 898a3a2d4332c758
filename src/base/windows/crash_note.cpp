#include "base/crash_note.h"

#include <csignal>

#include "base/windows/win32.h"

namespace infer {
namespace {

// A handler can reach nothing but globals.
std::mutex crash_mutex;
std::filesystem::path crash_file;
std::string crash_text;
LPTOP_LEVEL_EXCEPTION_FILTER filter_before_note;
void (*abort_before_note)(int);

void write_crash_note(int /*signal*/) { Descriptor(crash_file, Descriptor::Access::replace).write(crash_text); }

LONG WINAPI on_crash(EXCEPTION_POINTERS* fault) {
  write_crash_note(0);
  return filter_before_note != nullptr ? filter_before_note(fault) : EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

CrashNote::CrashNote(const std::filesystem::path& file, std::string text) : only_one_(crash_mutex) {
  crash_file = file;
  crash_text = std::move(text);
  filter_before_note = SetUnhandledExceptionFilter(on_crash);
  abort_before_note = std::signal(SIGABRT, write_crash_note);
}

CrashNote::~CrashNote() {
  SetUnhandledExceptionFilter(filter_before_note);
  std::signal(SIGABRT, abort_before_note);
}

}  // namespace infer
