// Writing a file so that it appears whole or not at all.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/memory.h"

namespace infer {

constexpr std::string_view kStdout = "/dev/stdout";

/// Writes beside `path` and renames on commit(). Without a commit nothing is left, and an earlier file stays.
/// A path that names a device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void write(std::span<const std::byte> bytes) {
    write(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  /// Replaces bytes that were written before, such as a header whose counts are known only at the end.
  void overwrite(uint64_t offset, std::string_view text);
  void commit();

  uint64_t size() const { return size_; }

 private:
  void check(bool succeeded) const;
  void flush();

  std::string path_;
  std::string temporary_;  ///< empty if there is nothing to rename or remove
  Buffer buffer_;
  size_t buffered_ = 0;
  Descriptor file_;
  uint64_t size_ = 0;
};

/// Throws now what writing `path` would throw after long work, if that can be known.
void refuse_unwritable(const std::string& path);

/// Throws if the folder of `path` is known to have less than this free.
void refuse_without_room(const std::string& path, uint64_t bytes);

/// Throws if `output` is another name for `input`, where "-" is standard input.
void refuse_same_file(const std::string& input, const std::string& output);

}  // namespace infer
