#include "base/loaded_code.h"

#include "base/files.h"
#include "base/windows/win32.h"

namespace infer {
namespace {

std::string file_of_module(const wchar_t* name) {
  std::wstring path(1 << 15, 0);
  path.resize(GetModuleFileNameW(GetModuleHandleW(name), path.data(), path.size()));
  return win32::narrow(path);
}

}  // namespace

// In memory, the loader has changed the addresses within them. Nobody can write the file of a module that runs.
std::vector<std::span<const std::byte>> loaded_code() {
  static const MappedFile program(file_of_module(nullptr));
  static const MappedFile math(file_of_module(L"ucrtbase.dll"));
  return {program.bytes(), math.bytes()};
}

}  // namespace infer
