#include "cache/page_files.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/memory.h"
#include "base/privacy.h"
#include "base/process.h"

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

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool read_whole(const Descriptor& file, std::span<std::byte> out) {
  while (!out.empty()) {
    const std::optional<size_t> count = file.read({reinterpret_cast<char*>(out.data()), out.size()});
    if (count == 0 || (!count && errno != EINTR)) return false;
    out = out.subspan(count.value_or(0));
  }
  return true;
}

void remove_if_present(const fs::path& file) {
  std::error_code absent;
  fs::remove(file, absent);
}

}  // namespace

bool PageFiles::has(const Digest& name) const {
  std::error_code absent;
  return fs::is_regular_file(path_of(name), absent);
}

bool PageFiles::read(const Digest& name, std::span<std::byte> page) const {
  const Descriptor file(path_of(name), Descriptor::Access::read_at_once);
  if (!file) return false;
  PageHeader header;
  if (infer::is_ours(file) && read_whole(file, std::as_writable_bytes(std::span(&header, 1))) &&
      read_whole(file, page) && header == PageHeader{.name = name, .checksum = checksum_of(page)})
    return true;
  remove(name);
  return false;
}

void PageFiles::remove(const Digest& name) const { remove_if_present(path_of(name)); }

bool PageFiles::touch(const Digest& name, Time used) const {
  std::error_code absent;
  const Time earlier = fs::last_write_time(path_of(name), absent);
  if (absent) return false;
  if (earlier < used) fs::last_write_time(path_of(name), used, absent);
  return true;
}

/// It is not synced: what a power cut leaves of it fails its checksum.
void PageFiles::write(const Digest& name, std::span<const std::byte> page, Time used) const {
  const fs::path path = path_of(name);
  const fs::path partial = fs::path(path) += "." + unique_suffix();
  const PageHeader header = {.name = name, .checksum = checksum_of(page)};
  const auto fill = [&](const Descriptor& file) {
    return file && file.write(text_of(std::as_bytes(std::span(&header, 1)))) && file.write(text_of(page));
  };
  const bool is_filled = fill({partial, Descriptor::Access::create_private});
  const bool is_written = is_filled && replace_file(partial, path);
  if (std::error_code removed; is_written) return fs::last_write_time(path, used, removed);
  if (errno == ENOENT) return prepare();  // the cache was cleared meanwhile
  const std::string cause = last_system_error();
  remove_if_present(partial);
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
    remove_if_present(file.path);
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
