// Windows's API, and the conversions that all its callers need.
#pragma once

#include <windows.h>

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace infer::win32 {

std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

/// After a failure it sets errno from Windows's last error, or to its negative if errno has no word for it.
bool succeeded(bool result);

inline HANDLE handle_of(const Descriptor& file) {
  return reinterpret_cast<HANDLE>(file.get());  // NOLINT(performance-no-int-to-ptr): a handle is a number
}

/// Any kind of handle is closed as a file is.
inline Descriptor owned(HANDLE handle) {
  return Descriptor(succeeded(handle != nullptr && handle != INVALID_HANDLE_VALUE) ? reinterpret_cast<intptr_t>(handle)
                                                                                   : -1);
}

}  // namespace infer::win32
