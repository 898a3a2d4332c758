// A Windows console's text, which is UTF-16 whatever its code page.
#pragma once

#include "base/windows/win32.h"

namespace infer::win32 {

/// The next bytes of a line that the console let the user edit, with LF at its end. Ctrl-Z and Ctrl-D end the input.
std::optional<size_t> read_console(HANDLE console, std::span<char> out);
/// Whether the last line has bytes left, or more has been typed or pasted.
bool has_console_input(HANDLE console);
std::optional<size_t> write_console(HANDLE console, std::string_view text);

}  // namespace infer::win32
