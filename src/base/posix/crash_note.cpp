#include "base/crash_note.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace infer {
namespace {

constexpr std::array kCrashSignals = {SIGSEGV, SIGABRT, SIGILL, SIGFPE};

// A signal handler can reach nothing but globals.
std::mutex crash_mutex;
std::string crash_file, crash_text;
std::array<struct sigaction, kCrashSignals.size()> before_note;

void restore_crash_handlers() {
  for (size_t i = 0; i < kCrashSignals.size(); ++i) sigaction(kCrashSignals[i], &before_note[i], nullptr);
}

void write_crash_note(int signal) {
  const int file = open(crash_file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  [[maybe_unused]] const ssize_t written = write(file, crash_text.data(), crash_text.size());
  restore_crash_handlers();
  raise(signal);
}

}  // namespace

CrashNote::CrashNote(const std::filesystem::path& file, std::string text) : only_one_(crash_mutex) {
  crash_file = file;
  crash_text = std::move(text);
  struct sigaction noting {};
  noting.sa_handler = write_crash_note;
  for (size_t i = 0; i < kCrashSignals.size(); ++i) sigaction(kCrashSignals[i], &noting, &before_note[i]);
}

CrashNote::~CrashNote() { restore_crash_handlers(); }

}  // namespace infer
