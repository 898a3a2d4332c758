#include "base/uncached_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace infer {

UncachedFile::UncachedFile(const MappedFile& file)
    : descriptor_(open(file.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      is_same_(descriptor_.get() >= 0 && lost_pages::id_of(descriptor_.get()) == file.id()) {
  // A file system that refuses this is read through its cache.
#ifdef __APPLE__
  fcntl(descriptor_.get(), F_NOCACHE, 1);
#else
  fcntl(descriptor_.get(), F_SETFL, O_DIRECT);
#endif
}

size_t UncachedFile::read(uint64_t offset, std::span<std::byte> out) const {
  if (!is_same_) return 0;
  return std::max<ssize_t>(0, pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset)));
}

}  // namespace infer
