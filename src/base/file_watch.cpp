#include "base/file_watch.h"

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/lost_pages.h"

namespace infer {

FileStatus FileWatch::status_now(const File& file) {
  const FileStatus status = file.descriptor->status();
  if (!status.exists()) throw Error("cannot read {}: {}", file.path, last_system_error());
  return status;
}

size_t FileWatch::sample_of(const File& file) {
  constexpr size_t kPlaces = 4;
  constexpr size_t kBytes = 1024;
  std::array<char, kPlaces * kBytes> bytes{};
  for (size_t i = 0; i < kPlaces; ++i) {
    if (!file.descriptor->read_at(file.status.size / (2 * kPlaces) * (2 * i + 1), {&bytes[i * kBytes], kBytes}))
      throw Error("cannot read {}: {}", file.path, last_system_error());
  }
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

FileWatch::FileWatch(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    File file{path, std::make_shared<const Descriptor>(open_input(path))};
    file.status = status_now(file);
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
    const FileStatus now = status_now(file);
    // `cp -p` may bring the same size and time. It cannot be told from a chmod or a new link but by the content.
    if (now.size != file.status.size || now.written != file.status.written ||
        (now.touched != file.status.touched && sample_of(file) != file.sample)) {
      throw Error("{} was written to while in use; start again, and next time replace it with mv", file.path);
    }
    if (lost_pages::has_any(file.status.id))
      throw Error("a model file was shortened or became unreadable while in use; start again");
  }
}

}  // namespace infer
