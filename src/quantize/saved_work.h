// The files in which calibration keeps what it has worked out. They bound its memory, and let a stopped run go on.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cache/digest.h"
#include "formats/checkpoint.h"

namespace infer {

/// Named lists of tensors, each of which appears whole or not at all. Their files start with a hash of all that they
/// depend on, so another run's are never taken for them.
class SavedWork {
 public:
  explicit SavedWork(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Those that depend on this too.
  SavedWork after(const auto& cause) const {
    SavedWork next = *this;
    next.key_ = chained(key_, cause);
    return next;
  }

  std::string path(std::string_view name) const;
  bool has(std::string_view name) const;
  void save(std::string_view name, std::vector<Tensor> tensors) const;
  /// Its tensors are mapped. Throws if the file is missing or damaged.
  Checkpoint load(std::string_view name) const;
  void remove(std::string_view name) const;
  void remove_all() const;

 private:
  std::filesystem::path folder_;
  Digest key_{};
};

/// Those of any run, or those whose names start so.
std::vector<std::filesystem::path> saved_files(const std::filesystem::path& folder, std::string_view start = "");

}  // namespace infer
