#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/memory.h"
#include "base/text_reader.h"
#include "base/utf8.h"

namespace infer {
namespace {

int open_for_reading(const std::string& path, int flags = 0) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | flags);
  if (number < 0) throw Error("cannot open {}: {}", path, last_system_error());
  return number;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool try_lock(const Descriptor& file) { return flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

Descriptor open_folder(const std::string& path) {
  const int number = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) throw Error("cannot open {}: {}", printable(path), last_system_error());
  return Descriptor(number);
}

Descriptor open_input(const std::string& path) {
  return Descriptor(path == "-" ? dup(STDIN_FILENO) : open_for_reading(path));
}

bool read_some(const Descriptor& file, std::string_view name, std::string& bytes) {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = read(file.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EINTR) throw Interrupted();
  if (count < 0) throw Error("cannot read {}: {}", name, last_system_error());
  bytes.append(buffer.data(), count);
  return count > 0;
}

void refuse_too_large(const Descriptor& file, std::string_view name, size_t bytes_read) {
  constexpr uint64_t kLargest = 256'000'000;  // the largest tokenizers take 40 MB
  struct stat status {};
  const bool has_size = fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode);
  if (std::max<uint64_t>(bytes_read, has_size ? status.st_size : 0) > kLargest)
    throw Error("{} is too large to be read whole; the limit is {}", name, human_bytes(kLargest));
}

std::string read_file(const std::string& path) {
  const Descriptor file = open_input(path);
  std::string content;
  while (read_some(file, path, content)) refuse_too_large(file, path, content.size());
  return content;
}

std::string read_text_file(const std::string& path) {
  std::string text = TextReader(path, TextReader::Form::exact).read_rest();
  // UTF-16 without a byte-order mark can pass for UTF-8, but for its zeros.
  const std::string_view valid(text.data(), std::min(utf8::leading_valid(text), text.find('\0')));
  if (valid.size() < text.size())
    throw Error("{}, line {}: the text is not UTF-8; save it as UTF-8", path, std::ranges::count(valid, '\n') + 1);
  return text;
}

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Descriptor file(open_for_reading(path_, O_NONBLOCK));  // a pipe must not hold the open up
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) throw Error("{} is not a regular file", path_);
  if (status.st_size == 0) return;
  void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw Error("cannot map {}: {}", path_, last_system_error());
  bytes_ = {static_cast<const std::byte*>(start), static_cast<size_t>(status.st_size)};
  id_ = lost_pages::id_of(file.get());
  lost_pages::add_map(bytes_, id_);
#ifdef MADV_HUGEPAGE
  // Where the file system can, what is not yet cached is then read into huge pages, which decode a tenth faster.
  madvise(start, bytes_.size(), MADV_HUGEPAGE);
#endif
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  lost_pages::remove_map(bytes_);
  munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

namespace {

/// Leads from a view to its map.
struct MapDeleter : std::default_delete<const MappedFile> {
  const MappedFile* file;
};

}  // namespace

std::shared_ptr<const MappedFile> shared_map(std::string path) {
  auto file = std::make_unique<const MappedFile>(std::move(path));
  const MapDeleter deleter = {{}, file.get()};
  return {file.release(), deleter};
}

const MappedFile* file_of(const std::shared_ptr<const std::byte>& view) {
  const MapDeleter* deleter = std::get_deleter<MapDeleter>(view);
  return deleter == nullptr ? nullptr : deleter->file;
}

void forget_pages(const std::shared_ptr<const std::byte>& view, size_t bytes) {
  const MappedFile* map = file_of(view);
  if (map == nullptr) return;
  // Reading brought in whole huge pages, with the neighbours that had been forgotten.
  const size_t offset = view.get() - map->bytes().data();
  const size_t start = offset / kHugePageBytes * kHugePageBytes;
  const size_t end = std::min(round_up(offset + bytes, kHugePageBytes), map->bytes().size());
  madvise(const_cast<std::byte*>(map->bytes().data()) + start, end - start, MADV_DONTNEED);
}

namespace {

void advise_pages_of(std::span<const std::byte> range, int advice) {
  const size_t before = reinterpret_cast<uintptr_t>(range.data()) % memory_page_bytes();
  if (!range.empty()) madvise(const_cast<std::byte*>(range.data()) - before, before + range.size(), advice);
}

}  // namespace

void expect_scattered_reads(std::span<const std::byte> range) {
  advise_pages_of(range, MADV_RANDOM);
#ifdef MADV_NOHUGEPAGE
  advise_pages_of(range, MADV_NOHUGEPAGE);
#endif
}

void request_pages(std::span<const std::byte> range) { advise_pages_of(range, MADV_WILLNEED); }

}  // namespace infer
