#include "base/shared_library.h"

#include "base/windows/win32.h"

namespace infer {

// From the system's folder or the program's, and never from the working one, which may hold anybody's downloads.
void* SharedLibrary::open(const char* file) { return LoadLibraryExA(file, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS); }

void* SharedLibrary::find(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

}  // namespace infer
