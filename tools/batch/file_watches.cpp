#include "tools/batch/file_watches.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

/// All zeros if the descriptor is not open.
struct stat status_of_open(int file) {
  struct stat status {};
  fstat(file, &status);
  return status;
}

bool is_one_file(const struct stat& a, const struct stat& b) { return a.st_dev == b.st_dev && a.st_ino == b.st_ino; }

/// Leaves the descriptor's position alone.
std::string content_sha256(const Descriptor& file, std::string_view name) {
  hub::Checksum hash;
  std::array<char, 1 << 16> buffer;
  for (off_t at = 0;;) {
    const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), at);
    check_interrupt();
    if (count < 0) throw Error("cannot read {}: {}", name, last_system_error());
    if (count == 0) return hash.digits();
    hash.add({buffer.data(), static_cast<size_t>(count)});
    at += count;
  }
}

Error lost_output(std::string_view name, std::string_view how) {
  return Error("{} was {} while the batch ran, so it does not hold all the answers; run the batch again", name, how);
}

}  // namespace

InputWatch::InputWatch(std::string path) : path_(std::move(path)) {
  std::error_code absent;
  if (path_ == "-" ? !S_ISREG(status_of_open(STDIN_FILENO).st_mode) : !std::filesystem::is_regular_file(path_, absent))
    return;
  first_.emplace(dup(open_input(path_).get()));
  status_ = status_of_open(first_->get());
  sha256_ = content_sha256(*first_, path_);
}

Descriptor InputWatch::current() const {
  const int named = path_ == "-" ? -1 : open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  return Descriptor(named >= 0 ? named : dup(first_->get()));
}

void InputWatch::check() {
  if (!first_) return;
  const struct stat now = status_of_open(current().get());
  const struct stat before = std::exchange(status_, now);
  if (!is_one_file(now, before) || now.st_size != before.st_size || now.st_ctime != before.st_ctime) check_content();
}

void InputWatch::check_content() {
  const std::string name = path_ == "-" ? "stdin" : path_;
  if (!first_ || content_sha256(current(), name) == sha256_) return;
  throw Error(
      "the input {} was changed while the batch ran, so the output does not answer it; run the batch again, with "
      "--overwrite if records that were answered have changed",
      name);
}

void OutputWatch::add(std::string_view bytes) {
  size_ += std::ssize(bytes);
  hash_.add(bytes);
}

void OutputWatch::check() const {
  const struct stat held = status_of_open(file_.get());
  if (struct stat named{}; stat(path_.c_str(), &named) == 0) {
    if (!is_one_file(named, held)) throw lost_output(path_, "replaced");
  } else if (errno == ENOENT || errno == ENOTDIR) {
    throw lost_output(path_, "removed or moved");
  }
  if (held.st_size != size_)
    throw lost_output(path_, held.st_size < size_ ? "truncated" : "written by another program");
}

void OutputWatch::check_content() const {
  check();
  if (content_sha256(file_, path_) != hash_.digits()) throw lost_output(path_, "written by another program");
}

StdoutWatch::StdoutWatch() : status_(status_of_open(STDOUT_FILENO)) {}

void StdoutWatch::check() {
  if (!S_ISREG(status_.st_mode)) return;
  const struct stat before = std::exchange(status_, status_of_open(STDOUT_FILENO));
  if (before.st_nlink > 0 && status_.st_nlink == 0) throw lost_output("stdout's file", "removed or replaced");
  if (status_.st_size < before.st_size) throw lost_output("stdout's file", "truncated");
}

}  // namespace infer::cli
