#include "base/uncached_file.h"

namespace infer {

UncachedFile::UncachedFile(const MappedFile& file)
    : descriptor_(file.path(), Descriptor::Access::uncached), is_same_(descriptor_.status().id == file.id()) {}

size_t UncachedFile::read(uint64_t offset, std::span<std::byte> out) const {
  return is_same_ ? descriptor_.read_at(offset, {reinterpret_cast<char*>(out.data()), out.size()}).value_or(0) : 0;
}

}  // namespace infer
