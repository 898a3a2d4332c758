// Noticing that something else changes a batch's files while it runs. Each check throws an Error that says so.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "hub/checksum.h"

namespace infer::cli {

/// An input may be touched, moved or removed, since its records stay the same. Pipes are not watched.
class InputWatch {
 public:
  /// "-" is standard input. Make it before the input is first read.
  explicit InputWatch(std::string path);

  /// Reads the file again only if its size or times have changed.
  void check();
  void check_content();

 private:
  /// The file that the path names now, or if there is none the one that it named.
  Descriptor current() const;

  std::string path_;
  Descriptor first_;
  FileStatus status_;
  std::string sha256_;
};

/// For a file that only this run writes.
class OutputWatch {
 public:
  /// `file` is open for reading too, and must outlive the watch.
  OutputWatch(const Descriptor& file, std::string path) : file_(file), path_(std::move(path)) {}

  /// Bytes that the file is known to hold, after those before.
  void add(std::string_view bytes);
  /// That the path still names the file, and that its size is right.
  void check() const;
  void check_content() const;

 private:
  const Descriptor& file_;
  std::string path_;
  uint64_t size_ = 0;
  hub::Checksum hash_;
};

/// For stdout, if that is a file. Its name is not known, and others may add to it.
class StdoutWatch {
 public:
  void check();

 private:
  FileStatus status_ = standard(Stream::out).status();
};

}  // namespace infer::cli
