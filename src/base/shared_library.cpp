#include "base/shared_library.h"

#include "base/error.h"

namespace infer {

SharedLibrary::SharedLibrary(const char* file, std::string complaint)
    : handle_(open(file)), complaint_(std::move(complaint)) {
  if (handle_ == nullptr) throw Error("{}", complaint_);
}

SharedLibrary::Symbol SharedLibrary::operator[](const char* name) const {
  void* const address = find(name);
  if (address == nullptr) throw Error("{} (it lacks {})", complaint_, name);
  return {address};
}

}  // namespace infer
