#include "base/windows/win32.h"

#include <cerrno>
#include <clocale>
#include <system_error>

namespace infer::win32 {
namespace {

// libc++ prints a path into a filesystem_error through the C locale, and throws length_error if a letter is not in it.
[[maybe_unused]] const char* const kLocale = std::setlocale(LC_CTYPE, ".UTF8");

}  // namespace

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), 0);
  const auto size = static_cast<int>(text.size());
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size));
  return result;
}

std::string narrow(std::wstring_view text) {
  std::string result(3 * text.size(), 0);
  const auto size = static_cast<int>(text.size());
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, result.data(), 3 * size, nullptr, nullptr));
  return result;
}

bool succeeded(bool result) {
  if (result) return true;
  const auto code = static_cast<int>(GetLastError());
  const std::error_condition known = std::system_category().default_error_condition(code);
  errno = code == ERROR_OPERATION_ABORTED               ? EINTR
          : code == ERROR_NO_DATA                       ? EPIPE
          : code == ERROR_SHARING_VIOLATION             ? -code  // whose own words name the other program
          : known.category() == std::generic_category() ? known.value()
                                                        : -code;
  return false;
}

}  // namespace infer::win32
