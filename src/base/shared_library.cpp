#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace infer {

SharedLibrary::SharedLibrary(const char* file, std::string complaint)
    : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)), complaint_(std::move(complaint)) {
  if (handle_ == nullptr) throw Error("{}", complaint_);
}

bool SharedLibrary::exists(const char* file) { return dlopen(file, RTLD_NOW | RTLD_LOCAL) != nullptr; }

SharedLibrary::Symbol SharedLibrary::operator[](const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) throw Error("{} (it lacks {})", complaint_, name);
  return {address};
}

}  // namespace infer
