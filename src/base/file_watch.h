// Noticing that files are written to. A map shows a file's new bytes, so its readers would go on with another's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace infer {

/// For files that this process has mapped. One that is renamed, removed or replaced by a rename keeps its bytes for the
/// map, and does not count as changed.
class FileWatch {
 public:
  FileWatch() = default;
  explicit FileWatch(std::span<const std::string> paths);

  void add(const FileWatch& other) { files_.insert(files_.end(), other.files_.begin(), other.files_.end()); }

  /// Throws if a file was written to since. It takes one system call a file, and any thread may call it.
  void check() const;
  /// Numbers that differ once a file has been written to, even if its time was then set back.
  std::vector<int64_t> stamps() const;

 private:
  struct File {
    std::string path;
    std::shared_ptr<const Descriptor> descriptor;  ///< follows the file under any later name
    FileStatus status;
    size_t sample;  ///< a hash of a few of its bytes
  };

  static FileStatus status_now(const File& file);
  static size_t sample_of(const File& file);

  std::vector<File> files_;
};

}  // namespace infer
