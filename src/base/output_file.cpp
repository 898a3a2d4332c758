#include "base/output_file.h"

#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "base/process.h"

namespace infer {

namespace fs = std::filesystem;

OutputFile::OutputFile(std::string path) : path_(std::move(path)), buffer_(kHugePageBytes) {
  const FileStatus status = status_of(path_);
  if (status.is_regular() && fs::is_symlink(path_)) path_ = fs::canonical(path_).string();
  if (path_ != kStdout && (!status.exists() || status.is_regular()))
    temporary_ = str("{}.{}.partial", path_, process_id());
  file_ = temporary_.empty() ? Descriptor(path_, Descriptor::Access::replace)
                             : Descriptor(temporary_, Descriptor::Access::provisional);
  check(static_cast<bool>(file_));
  // The bytes could drive it.
  if (file_.is_terminal()) throw UsageError("{} is a terminal; write to a file or a pipe", path_);
}

OutputFile::~OutputFile() {
  file_ = Descriptor();
  if (std::error_code absent; !temporary_.empty()) fs::remove(temporary_, absent);
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded && errno == EINTR) throw Interrupted();
  if (!succeeded) throw Error("cannot write {}: {}", path_, last_system_error());
}

// Whole huge pages are cached as such, so a model runs at full speed straight after it is written.
void OutputFile::write(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const bool skips_buffer = buffered_ == 0 && bytes.size() >= kHugePageBytes;
    if (skips_buffer) check(file_.write(bytes.substr(0, kHugePageBytes)));
    const size_t count =
        skips_buffer ? kHugePageBytes : bytes.copy(buffer_.data<char>() + buffered_, kHugePageBytes - buffered_);
    bytes.remove_prefix(count);
    if (!skips_buffer && (buffered_ += count) == kHugePageBytes) flush();
  }
}

void OutputFile::flush() { check(file_.write({buffer_.data<char>(), std::exchange(buffered_, 0)})); }

void OutputFile::overwrite(uint64_t offset, std::string_view text) {
  flush();
  check(file_.write_at(offset, text));
}

void OutputFile::commit() {
  flush();
  if (temporary_.empty()) return;
  check(file_.sync() && file_.keep_as(temporary_));
  file_ = Descriptor();
  const std::string whole = std::exchange(temporary_, "");  // it may have taken hours, so it stays
  if (!replace_file(whole, path_))
    throw Error("cannot replace {}: {}; the new file is {}", path_, last_system_error(), whole);
}

void refuse_unwritable(const std::string& path) {
  if (status_of(path).kind != FileStatus::Kind::pipe) const OutputFile trial(path);
}

void refuse_without_room(const std::string& path, uint64_t bytes) {
  if (const FileStatus status = status_of(path); status.exists() && !status.is_regular()) return;
  std::error_code unknown;
  const fs::space_info space = fs::space(fs::weakly_canonical(fs::absolute(path), unknown).parent_path(), unknown);
  if (unknown || space.available >= bytes) return;
  throw Error("{} needs {}, and its disk has {} free; make room, or choose another place", path, human_bytes(bytes),
              human_bytes(space.available));
}

void refuse_same_file(const std::string& input, const std::string& output) {
  const FileStatus read = input == "-" ? standard(Stream::in).status() : status_of(input);
  if ((read.is_regular() || read.kind == FileStatus::Kind::folder) && read.id == status_of(output).id)
    throw UsageError("the output {} is also an input; choose another name", output);
}

}  // namespace infer
