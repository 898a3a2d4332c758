// Reading a mapped file straight from its disk, without filling the system's cache.
#pragma once

#include <cstdint>

#include "base/files.h"

namespace infer {

/// Any threads may share it.
class UncachedFile {
 public:
  /// Of a read's offset, size and memory.
  static constexpr size_t kAlignment = 4096;

  /// If the path no longer leads to the mapped file, every read fails.
  explicit UncachedFile(const MappedFile& file);

  /// How many bytes came: fewer at the end of the file, or after an error.
  size_t read(uint64_t offset, std::span<std::byte> out) const;

 private:
  Descriptor descriptor_;
  bool is_same_;
};

}  // namespace infer
