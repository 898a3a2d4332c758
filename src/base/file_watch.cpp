#include "base/file_watch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/files.h"

namespace infer {
namespace {

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace

FileWatch::Status FileWatch::status_of(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor->get(), &status) != 0) throw Error("cannot read {}: {}", file.path, last_system_error());
#ifdef __APPLE__
  const auto [written, touched] = std::pair{status.st_mtimespec, status.st_ctimespec};
#else
  const auto [written, touched] = std::pair{status.st_mtim, status.st_ctim};
#endif
  return {static_cast<uint64_t>(status.st_size), nanoseconds(written), nanoseconds(touched)};
}

size_t FileWatch::sample_of(const File& file) {
  constexpr size_t kPlaces = 4;
  constexpr size_t kBytes = 1024;
  std::array<char, kPlaces * kBytes> bytes{};
  for (size_t i = 0; i < kPlaces; ++i) {
    const auto place = static_cast<off_t>(file.status.size / (2 * kPlaces) * (2 * i + 1));
    if (pread(file.descriptor->get(), &bytes[i * kBytes], kBytes, place) < 0)
      throw Error("cannot read {}: {}", file.path, last_system_error());
  }
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

FileWatch::FileWatch(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    // NOLINTNEXTLINE(modernize-make-shared): a descriptor cannot be moved
    File file{path, std::shared_ptr<const Descriptor>(new Descriptor(open_input(path)))};
    file.id = lost_pages::id_of(file.descriptor->get());
    file.status = status_of(file);
    file.sample = sample_of(file);
    files_.push_back(std::move(file));
  }
}

std::vector<int64_t> FileWatch::stamps() const {
  std::vector<int64_t> numbers;
  for (const File& file : files_)
    numbers.insert(numbers.end(), {static_cast<int64_t>(file.status.size), file.status.written, file.status.touched});
  return numbers;
}

void FileWatch::check() const {
  for (const File& file : files_) {
    const Status now = status_of(file);
    // `cp -p` may bring the same size and time. It cannot be told from a chmod or a new link but by the content.
    if (now.size != file.status.size || now.written != file.status.written ||
        (now.touched != file.status.touched && sample_of(file) != file.sample)) {
      throw Error("{} was written to while in use; start again, and next time replace it with mv", file.path);
    }
    if (lost_pages::has_any(file.id))
      throw Error("a model file was shortened or became unreadable while in use; start again");
  }
}

}  // namespace infer
