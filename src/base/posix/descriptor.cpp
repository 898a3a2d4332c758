#include "base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "base/format.h"

namespace infer {
namespace {

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

FileStatus status_from(const struct stat& status) {
  using enum FileStatus::Kind;
#ifdef __APPLE__
  const auto [written, touched] = std::pair{status.st_mtimespec, status.st_ctimespec};
#else
  const auto [written, touched] = std::pair{status.st_mtim, status.st_ctim};
#endif
  const mode_t mode = status.st_mode;
  return {S_ISREG(mode)                      ? regular
          : S_ISDIR(mode)                    ? folder
          : S_ISFIFO(mode) || S_ISSOCK(mode) ? pipe
                                             : device,
          status.st_ino ^ (static_cast<uint64_t>(status.st_dev) << 40),
          static_cast<uint64_t>(status.st_size),
          status.st_nlink,
          nanoseconds(written),
          nanoseconds(touched)};
}

int flags_for(Descriptor::Access access) {
  using enum Descriptor::Access;
  switch (access) {
    case read: return O_RDONLY;
    case read_at_once:
    case uncached: return O_RDONLY | O_NONBLOCK;
    case folder: return O_RDONLY | O_DIRECTORY;
    case write: return O_WRONLY;
    case update:
    case lock: return O_RDWR | O_CREAT;
    case create_private: return O_WRONLY | O_CREAT | O_EXCL;
    default: return O_WRONLY | O_CREAT | O_TRUNC;
  }
}

std::string name_in_proc(int descriptor) { return str("/proc/self/fd/{}", descriptor); }

/// Negative where the system has no such files, or could not name one later.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor >= 0 && access(name_in_proc(descriptor).c_str(), F_OK) == 0) return descriptor;
  if (descriptor >= 0) close(descriptor);
#endif
  return -1;
}

std::optional<size_t> count_from(ssize_t result) { return result < 0 ? std::nullopt : std::optional<size_t>(result); }

}  // namespace

FileStatus status_of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status_from(status) : FileStatus();
}

Descriptor::Descriptor(const std::filesystem::path& path, Access access)
    : native_(access == Access::provisional ? open_nameless(path.parent_path()) : -1), access_(access) {
  if (native_ >= 0) return;
  access_ = access == Access::provisional ? Access::replace : access;
  native_ = open(path.c_str(), flags_for(access) | O_CLOEXEC, access == Access::create_private ? 0600 : 0666);
  if (native_ < 0 || access != Access::uncached) return;
#ifdef __APPLE__
  fcntl(native_, F_NOCACHE, 1);
#else
  fcntl(native_, F_SETFL, O_DIRECT);
#endif
}

Descriptor::~Descriptor() {
  if (native_ >= 0) close(native_);
}

Descriptor Descriptor::duplicate() const { return Descriptor(fcntl(native_, F_DUPFD_CLOEXEC, 0)); }

FileStatus Descriptor::status() const {
  struct stat status {};
  return fstat(native_, &status) == 0 ? status_from(status) : FileStatus();
}

bool Descriptor::is_terminal() const { return isatty(native_) != 0; }

bool Descriptor::wait_until_readable(int milliseconds) const {
  pollfd request = {native_, POLLIN, 0};
  return poll(&request, 1, milliseconds) > 0;
}

bool Descriptor::has_unread_bytes() const {
  int bytes = 0;
  return !is_terminal() && ioctl(native_, FIONREAD, &bytes) == 0 && bytes > 0;
}

std::optional<size_t> Descriptor::read(std::span<char> out) const {
  return count_from(::read(native_, out.data(), out.size()));
}

std::optional<size_t> Descriptor::write_some(std::string_view bytes) const {
  return count_from(::write(native_, bytes.data(), bytes.size()));
}

std::optional<size_t> Descriptor::read_at(uint64_t offset, std::span<char> out) const {
  return count_from(pread(native_, out.data(), out.size(), static_cast<off_t>(offset)));
}

bool Descriptor::write_at(uint64_t offset, std::string_view bytes) const {
  return pwrite(native_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

bool Descriptor::end_at(uint64_t size) const {
  const auto end = static_cast<off_t>(size);
  return (status().size <= size || ftruncate(native_, end) == 0) && lseek(native_, end, SEEK_SET) == end;
}

bool Descriptor::sync() const { return fsync(native_) == 0; }

bool Descriptor::keep_as(const std::filesystem::path& path) const {
  if (access_ != Access::provisional) return true;
  unlink(path.c_str());
  return linkat(AT_FDCWD, name_in_proc(native_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// NOLINTNEXTLINE(readability-make-member-function-const): the Windows form changes the handle
bool Descriptor::try_lock() { return flock(native_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

const Descriptor& standard(Stream stream) {
  static const auto* const streams =  // never closed, since others may write while the process ends
      new std::array{Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO), Descriptor(STDERR_FILENO)};
  return (*streams)[static_cast<size_t>(stream)];
}

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

void allow_descriptors(size_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, count));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace infer
