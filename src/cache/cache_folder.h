// A private folder of files that can be made again, each named by a digest.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "cache/digest.h"

namespace infer {

class CacheFolder {
 public:
  using Time = std::filesystem::file_time_type;

  struct File {
    std::filesystem::path path;
    uint64_t bytes;
    Time used;
  };

  CacheFolder(std::filesystem::path folder, std::string extension)
      : folder_(std::move(folder)), extension_(std::move(extension)) {}

  /// Makes the folder, for its owner alone unless it holds other files. Throws if that fails, or if it is another
  /// user's.
  void prepare() const;
  /// Its files and what killed writers left, the least recently used first. Other files are not ours.
  std::vector<File> list() const;
  /// The most that the files may take: `wanted`, or half of what the disk would have free without them.
  uint64_t room(uint64_t wanted, uint64_t taken) const;

  std::filesystem::path path_of(const Digest& name) const { return folder_ / hexadecimal(name).append(extension_); }

 protected:
  std::filesystem::path folder_;

 private:
  bool is_ours(const std::filesystem::path& path) const;

  std::string extension_;
};

}  // namespace infer
