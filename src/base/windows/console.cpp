#include "base/windows/console.h"

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/strings.h"

namespace infer::win32 {
namespace {

std::string unread_typing;  // a process has one console, whatever handle reads it

}  // namespace

std::optional<size_t> read_console(HANDLE console, std::span<char> out) {
  constexpr wchar_t kCtrlD = 4;
  constexpr wchar_t kCtrlZ = 26;
  if (unread_typing.empty()) {
    std::wstring line(1 << 16, 0);  // its size limits the line
    CONSOLE_READCONSOLE_CONTROL ends_at_once = {sizeof ends_at_once, 0, 1U << kCtrlD};
    DWORD count = 0;
    if (!succeeded(ReadConsoleW(console, line.data(), line.size(), &count, &ends_at_once))) return std::nullopt;
    if (count == 0) {  // by Ctrl-C
      errno = EINTR;
      return std::nullopt;
    }
    line.resize(std::min<size_t>({count, line.find(kCtrlD), line.find(kCtrlZ)}));
    unread_typing = replaced(narrow(line), "\r\n", "\n");
  }
  const size_t count = unread_typing.copy(out.data(), out.size());
  unread_typing.erase(0, count);
  return count;
}

bool has_console_input(HANDLE console) {
  std::vector<INPUT_RECORD> events(256);
  DWORD count = 0;
  PeekConsoleInputW(console, events.data(), events.size(), &count);
  return !unread_typing.empty() || std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown && event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

std::optional<size_t> write_console(HANDLE console, std::string_view text) {
  const std::wstring units = wide(text);
  DWORD count = 0;
  if (!succeeded(WriteConsoleW(console, units.data(), units.size(), &count, nullptr))) return std::nullopt;
  return text.size();
}

}  // namespace infer::win32
