#include "base/terminal.h"

#include <cerrno>
#include <cstdio>

#include "base/windows/win32.h"

namespace infer {
namespace {

BOOL WINAPI note_interrupt(DWORD event) {
  if (event == CTRL_C_EVENT) Terminal::interrupted() = true;
  return event == CTRL_C_EVENT;
}

}  // namespace

ScreenSize screen_size(Stream stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen;
  if (!GetConsoleScreenBufferInfo(win32::handle_of(standard(stream)), &screen)) return {};
  const SMALL_RECT window = screen.srWindow;
  return {static_cast<size_t>(window.Bottom - window.Top + 1), static_cast<size_t>(window.Right - window.Left + 1)};
}

Terminal::Terminal() { SetConsoleCtrlHandler(note_interrupt, TRUE); }

Terminal::~Terminal() {
  if (takes_styles(screen())) write("\x1b[0m");
  SetConsoleCtrlHandler(note_interrupt, FALSE);
}

bool Terminal::was_continued() { return false; }

std::optional<int> Terminal::read_byte() {
  char byte = 0;
  const std::optional<size_t> count = standard(Stream::in).read({&byte, 1});
  if (!count && errno == EINTR) return std::nullopt;
  return count == 1 ? static_cast<unsigned char>(byte) : EOF;
}

}  // namespace infer
