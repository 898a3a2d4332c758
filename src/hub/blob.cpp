#include "hub/blob.h"

#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "hub/checksum.h"
#include "hub/disk.h"

namespace infer::hub {
namespace {

Descriptor open_or_create(const std::string& path, Descriptor::Access access) {
  Descriptor file(with_parents(path), access);
  if (!file) throw fs::filesystem_error("open", path, last_error_code());
  return file;
}

bool is_damaged(const Blob& blob, const std::string& copy) { return blob.damaged.contains(status_of(copy).id); }

bool is_linked(const Blob& blob) {
  return size_of(blob.link) == blob.size && !is_damaged(blob, blob.link) && !is_damaged(blob, blob.path);
}

std::string partial_path(const Blob& blob) { return str("{}{}", blob.path, kIncomplete); }

void keep_if_edited(const Blob& blob, const std::string& copy) {
  if (!blob.is_editable || !is_damaged(blob, copy)) return;
  std::string kept = blob.link + ".edited";
  for (int number = 2; fs::exists(kept); ++number) kept = str("{}.edited{}", blob.link, number);
  fs::copy_file(copy, with_parents(kept));
  log::warning("your version of {} is kept as {}", blob.name, kept);
}

void make_link(const Blob& blob) {
  keep_if_edited(blob, blob.link);
  const fs::path link = with_parents(blob.link);
  const fs::path aside = str("{}.{}.link", blob.path, process_id());  // another process may be making the same link
  fs::remove(aside);
  bool has_link = try_link(aside, fs::path(blob.path).lexically_relative(link.parent_path()));
  // A hard link too keeps weights for the next revision. Without any, the file itself moves, as with huggingface_hub.
  if (std::error_code unsupported; !has_link && !blob.is_editable) {
    fs::create_hard_link(blob.path, aside, unsupported);
    has_link = !unsupported;
  }
  if (!replace_file(has_link ? aside : fs::path(blob.path), link))
    throw fs::filesystem_error("link", link, last_error_code());
}

/// The `.incomplete` file, hashed as it grows.
class PartialBlob final : public Sink {
 public:
  PartialBlob(const Blob& blob, const Report& report)
      : path_(partial_path(blob)),
        descriptor_(open_or_create(path_, Descriptor::Access::update)),
        checksum_(blob.checksum, blob.size),
        report_(report) {
    const uint64_t kept = size_of(path_).value_or(0);
    if (kept > blob.size) clear();
    for (std::string piece; read_some(descriptor_, path_, piece); piece.clear()) {
      checksum_.add(piece);
      size_ += piece.size();
      report_(kept);
    }
  }

  uint64_t size() const override { return size_; }

  void append(std::string_view bytes) override {
    check(descriptor_.write(bytes));
    checksum_.add(bytes);
    size_ += bytes.size();
    report_(size_);
  }

  void clear() override {
    check(descriptor_.end_at(0));
    checksum_.restart();
    size_ = 0;
  }

  bool is_intact() const { return checksum_.matches(); }

  void commit_as(const std::string& blob) {
    check(descriptor_.sync());
    descriptor_ = Descriptor();
    check(replace_file(path_, blob));
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw Error("cannot write {}: {}", path_, last_system_error());
  }

  std::string path_;
  Descriptor descriptor_;
  Checksum checksum_;
  const Report& report_;
  uint64_t size_ = 0;
};

void fetch_blob(Connection& connection, const Blob& blob, const Report& report) {
  PartialBlob partial(blob, report);
  const bool resumed = partial.size() > 0;
  connection.fetch(blob.url, blob.name, blob.size, partial);
  if (resumed && !partial.is_intact()) {
    log::warning("the part of {} that was kept is damaged; fetching it again", blob.name);
    partial.clear();
    connection.fetch(blob.url, blob.name, blob.size, partial);
  }
  if (!partial.is_intact()) {
    fs::remove(partial_path(blob));
    throw Error("{} came with the wrong checksum and was removed; try again", blob.name);
  }
  keep_if_edited(blob, blob.path);
  partial.commit_as(blob.path);
}

}  // namespace

bool is_stored(const Blob& blob) { return size_of(blob.path) == blob.size && !is_damaged(blob, blob.path); }

uint64_t bytes_present(const Blob& blob) {
  if (is_linked(blob) || is_stored(blob)) return blob.size;
  const uint64_t partial = size_of(partial_path(blob)).value_or(0);
  return partial <= blob.size ? partial : 0;
}

bool has_checksum(const std::string& path, const std::string& checksum, const Report& report) {
  const Descriptor file = open_input(path);
  Checksum found(checksum, fs::file_size(path));
  uint64_t done = 0;
  for (std::string piece; read_some(file, path, piece); piece.clear()) {
    found.add(piece);
    report(done += piece.size());
  }
  return found.matches();
}

void find_damage(Blob& blob, const Report& report) {
  const auto check = [&](const std::string& path) {
    if (!size_of(path) || has_checksum(path, blob.checksum, report)) return;
    blob.damaged.insert(status_of(path).id);
    log::warning("the cached copy of {} is damaged or was changed, so it needs fetching again", blob.name);
  };
  check(blob.path);
  // Where the file system has no links, huggingface_hub puts the file itself there.
  if (std::error_code absent; !fs::equivalent(blob.link, blob.path, absent)) check(blob.link);
}

void download_blob(Connection& connection, const Blob& blob, const Report& report) {
  if (is_linked(blob)) return;
  Descriptor lock = open_or_create(blob.lock, Descriptor::Access::lock);
  if (!lock.try_lock()) {
    log::info("waiting for another process that is downloading {}", blob.name);
    while (!lock.try_lock()) wait(std::chrono::milliseconds(100), [&] { report(bytes_present(blob)); });
  }
  if (is_linked(blob)) return;
  if (!is_stored(blob)) fetch_blob(connection, blob, report);
  if (!blob.link.empty()) make_link(blob);
}

bool is_downloading(const std::string& lock) {
  return size_of(lock) && !Descriptor(lock, Descriptor::Access::lock).try_lock();
}

}  // namespace infer::hub
