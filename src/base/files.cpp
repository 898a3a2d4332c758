#include "base/files.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/lost_pages.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/text_reader.h"
#include "base/utf8.h"

namespace infer {
namespace {

Descriptor open_for_reading(const std::string& path, Descriptor::Access access) {
  Descriptor file(path, access);
  if (!file) throw Error("cannot open {}: {}", path, last_system_error());
  return file;
}

}  // namespace

Descriptor open_folder(const std::string& path) { return open_for_reading(path, Descriptor::Access::folder); }

Descriptor open_input(const std::string& path) {
  return path == "-" ? standard(Stream::in).duplicate() : open_for_reading(path, Descriptor::Access::read);
}

bool read_some(const Descriptor& file, std::string_view name, std::string& bytes) {
  std::array<char, 1 << 16> buffer;
  const std::optional<size_t> count = file.read(buffer);
  if (!count && errno == EINTR) throw Interrupted();
  if (!count) throw Error("cannot read {}: {}", name, last_system_error());
  bytes.append(buffer.data(), *count);
  return *count > 0;
}

void refuse_too_large(const Descriptor& file, std::string_view name, size_t bytes_read) {
  constexpr uint64_t kLargest = 256'000'000;  // the largest tokenizers take 40 MB
  const FileStatus status = file.status();
  if (std::max<uint64_t>(bytes_read, status.is_regular() ? status.size : 0) > kLargest)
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
  const Descriptor file = open_for_reading(path_, Descriptor::Access::read_at_once);
  const FileStatus status = file.status();
  if (!status.is_regular()) throw Error("{} is not a regular file", path_);
  if (status.size == 0) return;
  const std::byte* start = pages::map(file, status.size);
  if (start == nullptr) throw Error("cannot map {}: {}", path_, last_system_error());
  bytes_ = {start, static_cast<size_t>(status.size)};
  id_ = status.id;
  lost_pages::add_map(bytes_, id_);
  // Where the file system can, what is not yet cached is then read into huge pages, which decode a tenth faster.
  pages::prefer_huge(bytes_);
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  lost_pages::remove_map(bytes_);
  pages::unmap(bytes_);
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
  pages::forget(map->bytes().subspan(start, end - start));
}

}  // namespace infer
