// Reading files: whole, or through a memory map.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace infer {

Descriptor open_folder(const std::string& path);

/// A file or a pipe. "-" is standard input.
Descriptor open_input(const std::string& path);

/// Appends what one read gives; false at the end. A signal makes it throw Interrupted.
bool read_some(const Descriptor& file, std::string_view name, std::string& bytes);

/// Throws if a file that is read whole is too large, by its size or by what has come so far.
void refuse_too_large(const Descriptor& file, std::string_view name, size_t bytes_read);

/// The bytes of a file or a pipe. "-" is standard input.
std::string read_file(const std::string& path);

/// As read_file, with a byte-order mark obeyed and dropped: UTF-16 and UTF-32 come back as UTF-8. Throws if it is not
/// valid text.
std::string read_text_file(const std::string& path);

/// A read-only map of a whole file.
class MappedFile {
 public:
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  FileId id() const { return id_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

 private:
  std::string path_;
  FileId id_ = 0;
  std::span<const std::byte> bytes_;
};

/// A map whose views, which share its ownership, lead back to it.
std::shared_ptr<const MappedFile> shared_map(std::string path);
/// Null unless the view is of a shared map.
const MappedFile* file_of(const std::shared_ptr<const std::byte>& view);

/// Gives back the memory behind a view of a shared map; it is read again if needed. Other views are left alone.
void forget_pages(const std::shared_ptr<const std::byte>& view, size_t bytes);

/// Says that a mapped range is read a few bytes at a time, so that the system reads nothing around them.
void expect_scattered_reads(std::span<const std::byte> range);
/// Has the system begin to read a mapped range, and does not wait for it.
void request_pages(std::span<const std::byte> range);

}  // namespace infer
