#include "cache/page_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

/// The page's bytes follow it.
struct PageHeader {
  std::array<char, 8> magic = {'i', 'n', 'f', 'e', 'r', 'K', 'V', '\0'};
  uint64_t version = 1;
  Digest name;
  Checksum checksum;

  bool operator==(const PageHeader&) const = default;
};

/// `transfer` is read() or write().
template <class Byte>
bool transfer_all(const auto& transfer, const Descriptor& file, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = transfer(file.get(), bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

bool PageFiles::has(const Digest& name) const {
  std::error_code absent;
  return fs::is_regular_file(path_of(name), absent);
}

bool PageFiles::read(const Digest& name, std::span<std::byte> page) const {
  const Descriptor file(open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0) return false;
  struct stat status {};
  PageHeader header;
  if (fstat(file.get(), &status) == 0 && status.st_uid == geteuid() &&
      transfer_all(::read, file, std::as_writable_bytes(std::span(&header, 1))) && transfer_all(::read, file, page) &&
      header == PageHeader{.name = name, .checksum = checksum_of(page)})
    return true;
  remove(name);
  return false;
}

void PageFiles::remove(const Digest& name) const { unlink(path_of(name).c_str()); }

bool PageFiles::touch(const Digest& name, Time used) const {
  std::error_code absent;
  const Time earlier = fs::last_write_time(path_of(name), absent);
  if (absent) return false;
  if (earlier < used) fs::last_write_time(path_of(name), used, absent);
  return true;
}

/// It is not synced: what a power cut leaves of it fails its checksum.
void PageFiles::write(const Digest& name, std::span<const std::byte> page, Time used) const {
  const std::string path = path_of(name);
  std::string partial = path + ".XXXXXX";
  const Descriptor file(mkostemp(partial.data(), O_CLOEXEC));  // for the owner alone
  const PageHeader header = {.name = name, .checksum = checksum_of(page)};
  const bool is_written = file.get() >= 0 && transfer_all(::write, file, std::as_bytes(std::span(&header, 1))) &&
                          transfer_all(::write, file, page) && rename(partial.c_str(), path.c_str()) == 0;
  if (std::error_code removed; is_written) return fs::last_write_time(path, used, removed);
  if (errno == ENOENT) return prepare();  // the cache was cleared meanwhile
  const std::string cause = last_system_error();
  if (file.get() >= 0) unlink(partial.c_str());
  throw Error("cannot write in {}: {}", folder_.string(), cause);
}

/// Other processes write too, so the folder is counted again after each sixteenth of its room.
void PageFiles::trim(uint64_t most, uint64_t least_free, Time used) {
  const std::vector<File> files = list();
  uint64_t taken = 0;
  for (const File& file : files) taken += file.bytes;
  room_ = room(most, taken);
  const uint64_t wanted = least_free == 0 || least_free > room_ ? 0 : std::max(least_free, room_ / 16);
  // A time in the future comes from a clock that was wrong, and must not keep a file forever.
  const Time now = Time::clock::now();
  for (const File& file : files) {
    if (taken + wanted <= room_ || (file.used >= used && file.used <= now)) continue;
    unlink(file.path.c_str());
    taken -= file.bytes;
  }
  allowance_ = std::min(wanted, left_after(room_, taken));
}

bool PageFiles::make_room(size_t page_bytes, uint64_t most, Time used) {
  const uint64_t bytes = sizeof(PageHeader) + page_bytes;
  if (used <= full_since_) return false;
  if (allowance_ < bytes) trim(most, bytes, used);
  if (bytes > room_) throw Error("a page takes {}, and there is room for {}", human_bytes(bytes), human_bytes(room_));
  if (allowance_ < bytes) {
    full_since_ = used;
    return false;
  }
  allowance_ -= bytes;
  return true;
}

}  // namespace infer
