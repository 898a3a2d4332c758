#include "base/descriptor.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/format.h"
#include "base/stopwatch.h"
#include "base/windows/console.h"

namespace infer {
namespace {

namespace fs = std::filesystem;
using win32::handle_of;
using win32::succeeded;

constexpr size_t kLargestTransfer = 1 << 30;

DWORD transfer_size(size_t bytes) { return std::min(bytes, kLargestTransfer); }

OVERLAPPED place_at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = offset >> 32;
  return place;
}

/// Windows counts tenths of microseconds since 1601.
int64_t nanoseconds(LARGE_INTEGER time) { return std::max(0LL, time.QuadPart - 116'444'736'000'000'000) * 100; }

Descriptor open_path(const fs::path& path, DWORD rights, DWORD making, DWORD flags = 0) {
  if (path == "/dev/stdin") return standard(Stream::in).duplicate();
  if (path == "/dev/stdout") return standard(Stream::out).duplicate();
  return win32::owned(CreateFileW(path == "/dev/null" ? L"NUL" : path.c_str(), rights,
                                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, making, flags,
                                  nullptr));
}

Descriptor open_for(const fs::path& path, Descriptor::Access access) {
  using enum Descriptor::Access;
  switch (access) {
    case read:
    case read_at_once:
    case folder: return open_path(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    // Unless they overlap, the reads of several threads wait for each other.
    case uncached: return open_path(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_NO_BUFFERING | FILE_FLAG_OVERLAPPED);
    case write: return open_path(path, GENERIC_WRITE, OPEN_EXISTING);
    case update:
    case lock: return open_path(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
    case replace: return open_path(path, GENERIC_WRITE, CREATE_ALWAYS);
    case create_private: return open_path(path, GENERIC_WRITE, CREATE_NEW);
    default: return open_path(path, GENERIC_WRITE | DELETE, CREATE_ALWAYS);
  }
}

bool set_removal_at_close(const Descriptor& file, bool removes) {
  FILE_DISPOSITION_INFO disposition = {removes};
  return succeeded(SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition, sizeof disposition));
}

std::optional<size_t> read_from(const Descriptor& file, std::span<char> out, OVERLAPPED* place) {
  DWORD count = 0;
  bool is_read = ReadFile(handle_of(file), out.data(), transfer_size(out.size()), &count, place);
  if (place != nullptr && (is_read || GetLastError() == ERROR_IO_PENDING))
    is_read = GetOverlappedResult(handle_of(file), place, &count, TRUE);
  if (succeeded(is_read || GetLastError() == ERROR_BROKEN_PIPE || GetLastError() == ERROR_HANDLE_EOF)) return count;
  const int cause = errno;
  errno = file.status().kind == FileStatus::Kind::folder ? EISDIR : cause;
  return std::nullopt;
}

/// A transfer at an offset moves the position too.
class KeptPosition {
 public:
  explicit KeptPosition(const Descriptor& file) : file_(handle_of(file)) {
    SetFilePointerEx(file_, {}, &position_, FILE_CURRENT);
  }
  KeptPosition(const KeptPosition&) = delete;
  KeptPosition& operator=(const KeptPosition&) = delete;
  ~KeptPosition() { SetFilePointerEx(file_, position_, nullptr, FILE_BEGIN); }

  uint64_t get() const { return position_.QuadPart; }

 private:
  HANDLE file_;
  LARGE_INTEGER position_{};
};

/// Nothing once the pipe's writer has gone.
std::optional<size_t> bytes_in_pipe(const Descriptor& pipe) {
  DWORD bytes = 0;
  return PeekNamedPipe(handle_of(pipe), nullptr, 0, nullptr, &bytes, nullptr) ? std::optional<size_t>(bytes)
                                                                              : std::nullopt;
}

Descriptor standard_handle(DWORD which) {
  HANDLE handle = GetStdHandle(which);
  if (DWORD mode = 0; which != STD_INPUT_HANDLE && GetConsoleMode(handle, &mode))
    SetConsoleMode(handle, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  return win32::owned(handle);
}

}  // namespace

FileStatus status_of(const fs::path& path) {
  const Descriptor file = open_path(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  return file ? file.status() : FileStatus();
}

Descriptor::Descriptor(const fs::path& path, Access access) : Descriptor(open_for(path, access)) {
  access_ = access;
  if (*this && access == Access::provisional && !set_removal_at_close(*this, true)) access_ = Access::replace;
}

Descriptor::~Descriptor() {
  if (*this) CloseHandle(handle_of(*this));
}

Descriptor Descriptor::duplicate() const {
  HANDLE copy = nullptr;
  if (*this)
    DuplicateHandle(GetCurrentProcess(), handle_of(*this), GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return win32::owned(copy);
}

FileStatus Descriptor::status() const {
  using enum FileStatus::Kind;
  const DWORD type = GetFileType(handle_of(*this));
  if (type == FILE_TYPE_PIPE || type == FILE_TYPE_CHAR) return {type == FILE_TYPE_PIPE ? pipe : device};
  BY_HANDLE_FILE_INFORMATION file;
  FILE_BASIC_INFO times{};
  if (!succeeded(GetFileInformationByHandle(handle_of(*this), &file))) return {};
  GetFileInformationByHandleEx(handle_of(*this), FileBasicInfo, &times, sizeof times);
  const auto joined = [](uint64_t high, uint64_t low) { return high << 32 | low; };
  return {(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? folder : regular,
          joined(file.nFileIndexHigh ^ file.dwVolumeSerialNumber, file.nFileIndexLow),
          joined(file.nFileSizeHigh, file.nFileSizeLow),
          file.nNumberOfLinks,
          nanoseconds(times.LastWriteTime),
          nanoseconds(times.ChangeTime)};
}

bool Descriptor::is_terminal() const {
  DWORD mode = 0;
  return GetFileType(handle_of(*this)) == FILE_TYPE_CHAR && GetConsoleMode(handle_of(*this), &mode);
}

// A pipe cannot be waited for, only asked.
bool Descriptor::wait_until_readable(int milliseconds) const {
  const bool is_console = is_terminal();
  if (!is_console && GetFileType(handle_of(*this)) != FILE_TYPE_PIPE) return true;
  for (const Stopwatch waited;; Sleep(1)) {
    if (is_console ? win32::has_console_input(handle_of(*this)) : bytes_in_pipe(*this) != 0) return true;
    if (waited.seconds() * 1000 >= milliseconds) return false;
  }
}

bool Descriptor::has_unread_bytes() const {
  const FileStatus now = status();
  return now.is_regular() ? KeptPosition(*this).get() < now.size : bytes_in_pipe(*this) > 0;
}

std::optional<size_t> Descriptor::read(std::span<char> out) const {
  return is_terminal() ? win32::read_console(handle_of(*this), out) : read_from(*this, out, nullptr);
}

std::optional<size_t> Descriptor::write_some(std::string_view bytes) const {
  if (is_terminal()) return win32::write_console(handle_of(*this), bytes);
  DWORD count = 0;
  const bool is_written = WriteFile(handle_of(*this), bytes.data(), transfer_size(bytes.size()), &count, nullptr);
  return succeeded(is_written) ? std::optional<size_t>(count) : std::nullopt;
}

std::optional<size_t> Descriptor::read_at(uint64_t offset, std::span<char> out) const {
  const KeptPosition kept(*this);
  const Descriptor ended = win32::owned(CreateEventA(nullptr, TRUE, FALSE, nullptr));
  OVERLAPPED place = place_at(offset);
  place.hEvent = handle_of(ended);
  return read_from(*this, out, &place);
}

bool Descriptor::write_at(uint64_t offset, std::string_view bytes) const {
  const KeptPosition kept(*this);
  OVERLAPPED place = place_at(offset);
  DWORD count = 0;
  return succeeded(WriteFile(handle_of(*this), bytes.data(), transfer_size(bytes.size()), &count, &place)) &&
         count == bytes.size();
}

bool Descriptor::end_at(uint64_t size) const {
  return succeeded(SetFilePointerEx(handle_of(*this), {.QuadPart = static_cast<int64_t>(size)}, nullptr, FILE_BEGIN) &&
                   (status().size <= size || SetEndOfFile(handle_of(*this))));
}

bool Descriptor::sync() const { return succeeded(FlushFileBuffers(handle_of(*this))); }

bool Descriptor::keep_as(const fs::path& /*path*/) const {
  return access_ != Access::provisional || set_removal_at_close(*this, false);
}

bool Descriptor::try_lock() {
  if (access_ == Access::folder) {  // which has no locks, so it makes way for an event that is named after it
    Descriptor event = win32::owned(CreateEventA(nullptr, 0, 0, str("Global\\infer-{}", status().id).c_str()));
    if (GetLastError() == ERROR_ALREADY_EXISTS || GetLastError() == ERROR_ACCESS_DENIED) return false;
    *this = std::move(event);
    return true;
  }
  // A lock keeps readers out, so that of a file with content lies far past its end.
  OVERLAPPED place = place_at(access_ == Access::lock ? 0 : uint64_t{1} << 62);
  return LockFileEx(handle_of(*this), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place) ||
         GetLastError() != ERROR_LOCK_VIOLATION;
}

const Descriptor& standard(Stream stream) {
  static const auto* const streams =  // never closed, since others may write while the process ends
      new std::array{standard_handle(STD_INPUT_HANDLE), standard_handle(STD_OUTPUT_HANDLE),
                     standard_handle(STD_ERROR_HANDLE)};
  return (*streams)[static_cast<size_t>(stream)];
}

bool replace_file(const fs::path& from, const fs::path& to) {
  // Only this way replaces a file that is open, and only NTFS has it.
  const std::wstring name = fs::absolute(to);
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t));
  auto* renaming = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  renaming->Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
  renaming->FileNameLength = name.size() * sizeof(wchar_t);
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], name.data(), renaming->FileNameLength);
  if (const Descriptor file = open_path(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
      file && SetFileInformationByHandle(handle_of(file), FileRenameInfoEx, renaming, bytes.size()))
    return true;
  return succeeded(MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING));
}

void allow_descriptors(size_t /*count*/) {}

}  // namespace infer
