// The files in which calibration keeps what it has worked out. They bound its memory, and let a stopped run go on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "cache/digest.h"
#include "formats/checkpoint.h"
#include "quantize/algebra.h"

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
  /// Its tensors are mapped.
  Checkpoint load(std::string_view name) const;
  void remove(std::string_view name) const;
  void remove_all() const;

 private:
  std::filesystem::path folder_;
  Digest key_{};
};

/// The folder of one run at a time.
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

/// It refers to the values, which are encoded as it is read.
Tensor tensor_over(std::string name, View values, Encoding encoding = Encoding::f32);
Tensor tensor_over(std::string name, std::span<const float> values);
Matrix matrix_from(const Tensor& tensor);

}  // namespace infer
