// The folder that holds calibration's saved work.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/process.h"

namespace infer {

/// One run at a time may use it.
class WorkFolder {
 public:
  /// Without a path it is temporary. One that the user has not named stays only while it holds something.
  WorkFolder(const std::optional<std::string>& path, bool is_named);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Of all runs' saved work.
  uint64_t bytes() const;
  /// Removes that, and no other file.
  void clear() const;

 private:
  std::optional<TemporaryFolder> temporary_;
  std::filesystem::path path_;
  Descriptor lock_;
  bool is_named_;
};

}  // namespace infer
