#include "base/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"

namespace infer {

namespace {

namespace fs = std::filesystem;

std::string handle_of(int descriptor) { return str("/proc/self/fd/{}", descriptor); }

/// A file that vanishes with the process unless it is given a name, or null where the system has none.
std::FILE* open_nameless([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor >= 0 && access(handle_of(descriptor).c_str(), F_OK) == 0) return fdopen(descriptor, "wb");
  if (descriptor >= 0) close(descriptor);
#endif
  return nullptr;
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), buffer_(kHugePageBytes) {
  std::error_code absent;
  const fs::file_status status = fs::status(path_, absent);
  if (fs::is_regular_file(status) && fs::is_symlink(path_)) path_ = fs::canonical(path_).string();
  if (!fs::exists(status) || fs::is_regular_file(status)) temporary_ = str("{}.{}.partial", path_, getpid());
  if (!temporary_.empty()) file_ = open_nameless(fs::absolute(path_).parent_path());
  is_nameless_ = file_ != nullptr;
  if (!is_nameless_) file_ = std::fopen((temporary_.empty() ? path_ : temporary_).c_str(), "wb");
  check(file_ != nullptr);
  if (isatty(fileno(file_)) != 0) {  // the bytes could drive it
    std::fclose(file_);
    throw UsageError("{} is a terminal; write to a file or a pipe", path_);
  }
  // Whole huge pages are cached as such, so a model runs at full speed straight after it is written.
  std::setvbuf(file_, buffer_.data<char>(), _IOFBF, kHugePageBytes);
}

OutputFile::~OutputFile() {
  std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw Error("cannot write {}: {}", path_, last_system_error());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1);
  size_ += bytes.size();
}

void OutputFile::overwrite(uint64_t offset, std::string_view text) {
  check(std::fflush(file_) == 0);
  check(pwrite(fileno(file_), text.data(), text.size(), static_cast<off_t>(offset)) == std::ssize(text));
}

void OutputFile::commit() {
  check(std::fflush(file_) == 0);
  if (temporary_.empty()) return;
  check(fsync(fileno(file_)) == 0);
  if (is_nameless_) {
    std::remove(temporary_.c_str());
    check(linkat(AT_FDCWD, handle_of(fileno(file_)).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  }
  check(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
}

void refuse_unwritable(const std::string& path) {
  if (std::error_code absent; !fs::is_fifo(path, absent)) const OutputFile trial(path);
}

void refuse_without_room(const std::string& path, uint64_t bytes) {
  std::error_code unknown;
  if (fs::exists(path, unknown) && !fs::is_regular_file(path, unknown)) return;
  const fs::space_info space = fs::space(fs::weakly_canonical(fs::absolute(path), unknown).parent_path(), unknown);
  if (unknown || space.available >= bytes) return;
  throw Error("{} needs {}, and its disk has {} free; make room, or choose another place", path, human_bytes(bytes),
              human_bytes(space.available));
}

void refuse_same_file(const std::string& input, const std::string& output) {
  std::error_code absent;
  if (fs::equivalent(input == "-" ? "/dev/stdin" : input, output, absent)) {
    throw UsageError("the output {} is also an input; choose another name", output);
  }
}

}  // namespace infer
