#include "library/repack_cache.h"

#include <algorithm>

#include "base/loaded_code.h"
#include "base/log.h"
#include "library/checkpoint_file.h"
#include "library/opening.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

/// What people and their programs leave beside a model, and no model is read from.
bool is_by_product(const fs::path& path) {
  constexpr std::string_view kExtensions[] = {".gguf", ".jsonl", ".state", ".csv", ".tsv",
                                              ".npy",  ".log",   ".out",   ".md"};
  return path.filename().string().starts_with('.') || std::ranges::count(kExtensions, path.extension().string()) > 0;
}

/// It differs once this program or a file of the folder has changed. Throws if the folder is too large to tell.
std::string stamp_of(const std::string& folder) {
  constexpr size_t kMostFiles = 4096;
  std::vector<std::string> paths;
  size_t seen = 0;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink), end;
       entry != end; ++entry) {
    if (++seen > kMostFiles) throw Error("{} has over {} files", folder, kMostFiles);
    if (is_by_product(entry->path())) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      paths.push_back(entry->path().string());
    }
  }
  std::ranges::sort(paths);
  Digest digest{};
  for (const std::span<const std::byte> segment : loaded_code()) {
    const Checksum checksum = checksum_of(segment);
    digest = chained(digest, std::span(checksum));
  }
  for (const std::string& path : paths) {
    const std::vector<int64_t> stamps = FileWatch({&path, 1}).stamps();
    digest = chained(chained(digest, path), std::span(stamps));
  }
  return hexadecimal(digest);
}

bool is_repacked(const Tensor& tensor) {
  if (tensor.items) return std::ranges::any_of(*tensor.items, is_repacked);
  return tensor.parts || (!tensor.view && !info(tensor.encoding).is_float());
}

/// The rest of the model is copied too.
bool is_worth_keeping(const Checkpoint& checkpoint) {
  uint64_t repacked = 0;
  for (const Tensor& tensor : checkpoint.tensors) repacked += is_repacked(tensor) ? tensor.packed_bytes() : 0;
  return repacked > checkpoint.tensor_bytes() / 8;
}

/// Nothing if it is absent or damaged.
std::optional<SavedCheckpoint> saved_in(const fs::path& path) {
  try {
    return SavedCheckpoint(path.string());
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Without a watch of the cache's file, a page of it that cannot be read would pass for zeros.
Checkpoint watched(const SavedCheckpoint& saved, const std::string& file) {
  Checkpoint checkpoint = saved.checkpoint();
  checkpoint.watch = FileWatch(checkpoint.files);
  checkpoint.watch.add(FileWatch({&file, 1}));
  return checkpoint;
}

}  // namespace

Checkpoint RepackCache::open(const std::string& path) const {
  if (!model_folder(path)) return open_checkpoint(path);
  // Not the canonical path: in the hub's cache, a file's link leads out of its folder.
  const std::string source =
      (fs::is_directory(path) ? fs::canonical(path) : fs::absolute(path).lexically_normal()).string();
  const std::string file = path_of(chained({}, source)).string();
  CheckpointLabel label = {source};
  std::string obstacle;
  try {
    label.stamp = stamp_of(*model_folder(source));
    if (const auto saved = saved_in(file); saved && saved->label().stamp == label.stamp) {
      prepare();  // which refuses another user's folder
      Checkpoint checkpoint = watched(*saved, file);
      for (const std::string& warning : saved->label().warnings) log::warning("{}", warning);
      return checkpoint;
    }
  } catch (const std::exception& error) {
    obstacle = error.what();
  }

  Checkpoint checkpoint = [&] {
    const log::WarningRecorder recorder(label.warnings);
    return open_checkpoint(path);
  }();
  if (!is_worth_keeping(checkpoint)) return checkpoint;
  try {
    if (!obstacle.empty()) throw Error("{}", obstacle);
    prepare();
    fs::remove(file);
    make_room(checkpoint.tensor_bytes());
    for (std::string& each : checkpoint.files) each = fs::absolute(each).string();
    save_checkpoint(checkpoint, label, file, progress_);
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
    return watched(SavedCheckpoint(file), file);
  } catch (const Error& error) {
    obstacle = error.what();
  } catch (const fs::filesystem_error& error) {
    obstacle = error.what();
  }
  checkpoint.watch.check();
  log::info("the weights are repacked at each start, since they cannot be kept on disk: {}", obstacle);
  return checkpoint;
}

uint64_t RepackCache::remove_orphans() const {
  uint64_t freed = 0;
  for (const File& file : list()) {
    std::error_code absent;
    // On Windows, the file must no longer be mapped when it is removed.
    if (const auto saved = saved_in(file.path); saved && fs::exists(saved->label().source, absent)) continue;
    if (fs::remove(file.path, absent)) freed += file.bytes;
  }
  return freed;
}

/// The files that were written first leave first.
void RepackCache::make_room(uint64_t bytes) const {
  remove_orphans();
  const std::vector<File> files = list();
  uint64_t taken = 0;
  for (const File& file : files) taken += file.bytes;
  const uint64_t most = room(size_, taken);
  if (bytes > most)
    throw Error("they take {}, and {} has room for {}", human_bytes(bytes), folder_.string(), human_bytes(most));
  for (const File& file : files) {
    if (taken + bytes <= most) break;
    fs::remove(file.path);
    taken -= file.bytes;
  }
}

}  // namespace infer
