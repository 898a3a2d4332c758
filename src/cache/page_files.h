// The folder of the disk cache: one file a page. Any processes may use it at once, with no lock: a file appears whole
// or not at all, never changes, and is checked when it is read.
#pragma once

#include <span>

#include "cache/cache_folder.h"

namespace infer {

class PageFiles : public CacheFolder {
 public:
  explicit PageFiles(std::filesystem::path folder) : CacheFolder(std::move(folder), ".page") {}

  bool has(const Digest& name) const;
  /// False if it is absent. One that is damaged, or of another version or user, is removed, and counts as absent.
  bool read(const Digest& name, std::span<std::byte> page) const;
  void remove(const Digest& name) const;
  /// Records a use, or gives false if it is absent.
  bool touch(const Digest& name, Time used) const;
  /// Throws if the disk refuses it.
  void write(const Digest& name, std::span<const std::byte> page, Time used) const;
  /// Removes files that were used before `used`, until the rest leave `least_free` of their room. For one thread.
  void trim(uint64_t most, uint64_t least_free, Time used);
  /// Trims if a page of this size needs that, and gives whether it fits. Throws if it never could.
  bool make_room(size_t page_bytes, uint64_t most, Time used);

 private:
  uint64_t room_ = 0;
  uint64_t allowance_ = 0;         ///< what may be written before the folder is counted again
  Time full_since_ = Time::min();  ///< no room could be made for a page that was used then
};

}  // namespace infer
