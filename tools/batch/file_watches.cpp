#include "tools/batch/file_watches.h"

#include <array>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/signals.h"

namespace infer::cli {
namespace {

/// Leaves the descriptor's position alone.
std::string content_sha256(const Descriptor& file, std::string_view name) {
  hub::Checksum hash;
  std::array<char, 1 << 16> buffer;
  for (uint64_t at = 0;;) {
    const std::optional<size_t> count = file.read_at(at, buffer);
    check_interrupt();
    if (!count) throw Error("cannot read {}: {}", name, last_system_error());
    if (*count == 0) return hash.digits();
    hash.add({buffer.data(), *count});
    at += *count;
  }
}

Error lost_output(std::string_view name, std::string_view how) {
  return Error("{} was {} while the batch ran, so it does not hold all the answers; run the batch again", name, how);
}

}  // namespace

InputWatch::InputWatch(std::string path) : path_(std::move(path)) {
  if (!(path_ == "-" ? standard(Stream::in).status() : status_of(path_)).is_regular()) return;
  first_ = open_input(path_);
  status_ = first_.status();
  sha256_ = content_sha256(first_, path_);
}

Descriptor InputWatch::current() const {
  Descriptor named = path_ == "-" ? Descriptor() : Descriptor(path_, Descriptor::Access::read_at_once);
  return named ? std::move(named) : first_.duplicate();
}

void InputWatch::check() {
  if (!first_) return;
  const FileStatus before = std::exchange(status_, current().status());
  if (status_.id != before.id || status_.size != before.size || status_.touched != before.touched) check_content();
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
  size_ += bytes.size();
  hash_.add(bytes);
}

void OutputWatch::check() const {
  const FileStatus held = file_.status();
  if (const FileStatus named = status_of(path_); named.exists()) {
    if (named.id != held.id) throw lost_output(path_, "replaced");
  } else if (errno == ENOENT || errno == ENOTDIR) {
    throw lost_output(path_, "removed or moved");
  }
  if (held.size != size_) throw lost_output(path_, held.size < size_ ? "truncated" : "written by another program");
}

void OutputWatch::check_content() const {
  check();
  if (content_sha256(file_, path_) != hash_.digits()) throw lost_output(path_, "written by another program");
}

void StdoutWatch::check() {
  if (!status_.is_regular()) return;
  const FileStatus before = std::exchange(status_, standard(Stream::out).status());
  if (before.names > 0 && status_.names == 0) throw lost_output("stdout's file", "removed or replaced");
  if (status_.size < before.size) throw lost_output("stdout's file", "truncated");
}

}  // namespace infer::cli
