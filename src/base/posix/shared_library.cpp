#include "base/shared_library.h"

#include <dlfcn.h>

namespace infer {

void* SharedLibrary::open(const char* file) { return dlopen(file, RTLD_NOW | RTLD_LOCAL); }

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

}  // namespace infer
