// An open file, folder, pipe or device. Nothing here throws: a failure sets errno, on Windows too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace infer {

/// The same for every name of a file.
using FileId = uint64_t;

struct FileStatus {
  enum class Kind { none, regular, folder, pipe, device };

  Kind kind = Kind::none;
  FileId id = 0;
  uint64_t size = 0;
  uint64_t names = 0;
  int64_t written = 0;  ///< the last change of the content, in nanoseconds since 1970
  int64_t touched = 0;  ///< the same for anything about the file

  bool exists() const { return kind != Kind::none; }
  bool is_regular() const { return kind == Kind::regular; }
};

/// Follows links.
FileStatus status_of(const std::filesystem::path& path);

/// No other program inherits it. While it is open, the file may be read, written, renamed and removed by others.
/// On every system, /dev/stdin, /dev/stdout and /dev/null have the meaning that they have on Linux.
class Descriptor {
 public:
#ifdef _WIN32
  using Native = intptr_t;
#else
  using Native = int;
#endif

  enum class Access {
    read,
    read_at_once,  ///< does not wait for a pipe to have a writer
    uncached,      ///< for read_at(), past the system's cache where the file system allows that
    folder,
    write,           ///< a file that exists
    update,          ///< reads and writes, and makes the file if it is absent
    lock,            ///< the same, for a file that only serves as a lock, as Python's filelock takes it
    replace,         ///< makes or empties the file
    create_private,  ///< a new file for its owner alone; on Windows the folder decides who may read it
    provisional,     ///< where the system can, the file vanishes with the process unless keep_as() is called
  };

  /// Takes it over. A negative one stands for none.
  explicit Descriptor(Native native = -1) : native_(native) {}
  Descriptor(const std::filesystem::path& path, Access access);
  Descriptor(Descriptor&& other) noexcept : native_(std::exchange(other.native_, -1)), access_(other.access_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(native_, other.native_);
    access_ = other.access_;
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return native_ >= 0; }
  Native get() const { return native_; }
  /// It shares the position.
  Descriptor duplicate() const;

  FileStatus status() const;
  bool is_terminal() const;
  /// Whether a read would not wait, after waiting up to this long for that.
  bool wait_until_readable(int milliseconds) const;
  /// Whether a file or a pipe holds bytes that have not been read.
  bool has_unread_bytes() const;

  /// What one read gives, which is 0 at the end. After Ctrl-C it fails with EINTR.
  std::optional<size_t> read(std::span<char> out) const;
  std::optional<size_t> write_some(std::string_view bytes) const;
  /// All of it. It fails with EINTR only after a deferred interrupt.
  bool write(std::string_view bytes) const;
  /// These two leave the position alone.
  std::optional<size_t> read_at(uint64_t offset, std::span<char> out) const;
  bool write_at(uint64_t offset, std::string_view bytes) const;
  /// Cuts the file there if it is longer, and moves the position there.
  bool end_at(uint64_t size) const;
  /// Waits until the disk has what was written.
  bool sync() const;
  /// For a provisional file, with the path that it was opened by.
  bool keep_as(const std::filesystem::path& path) const;

  /// Takes an exclusive lock, and gives false while another holds it. On Windows it cannot be taken twice. Where the
  /// file system has no locks, as some network ones do not, it gives true.
  bool try_lock();

 private:
  Native native_;
  Access access_ = Access::read;
};

enum class Stream { in, out, err };

/// It carries bytes as they are. Only a Windows console's text is converted, to and from UTF-8.
const Descriptor& standard(Stream stream);

/// In one step, so that `to` always names a whole file. Those who have the old one open keep it.
bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// A server has a descriptor for each connection.
void allow_descriptors(size_t count);

}  // namespace infer
