#include "hub/cache_removal.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "hub/blob.h"
#include "hub/cache.h"
#include "hub/disk.h"
#include "hub/gguf_files.h"

namespace infer::hub {
namespace {

/// That in the name of a blob, whole or incomplete. Empty for any other file.
std::string checksum_of(const fs::path& blob) {
  std::string name = blob.filename().generic_string();
  if (name.ends_with(kIncomplete)) name.resize(name.find('.'));
  return is_hash(name, kSha1Digits) || is_hash(name, kSha256Digits) ? name : "";
}

/// Empty unless the path is of a GGUF model.
std::string first_shard(const std::string& path) {
  const std::vector<GgufModel> models = gguf_models({{path, 0}});
  return models.empty() ? "" : models[0].shards[0];
}

/// The removal of one model from a repository's folder in the Hugging Face cache.
class Removal {
 public:
  explicit Removal(const std::string& repository)
      : cache_(repository), blobs_(fs::weakly_canonical(cache_.folder() + "/blobs")) {}

  /// Whether anything was removed.
  bool happened() const { return happened_; }

  void remove_from(const std::string& commit, const std::string& entry) {
    const Files copies = downloaded_copies(commit);
    const auto remove_all = [&](const fs::path& folder, const auto& belongs) {
      // Windows keeps the weights of a running model, so they go first. A refusal then leaves the model whole.
      std::vector<fs::path> files = entries_below(folder);
      std::ranges::stable_sort(files, std::greater(), size_of);
      for (const fs::path& file : files) {
        const std::string path = file.lexically_relative(folder).generic_string();
        if (belongs(path)) remove_if_downloaded(file, copies.contains(path) && size_of(file) == copies.at(path));
      }
    };
    const auto is_of_model = [&](const std::string& path) {
      return entry.empty() ? !is_gguf(path) : first_shard(path) == entry;
    };
    const fs::path unfinished = cache_.unfinished(commit);
    for (const fs::path& link : entries_below(unfinished)) {
      if (is_of_model(link.lexically_relative(unfinished).generic_string()) && is_growing(target_of(link)))
        throw Error("another process is downloading {}; stop that first", link.filename().string());
    }
    remove_all(unfinished, is_of_model);
    remove_all(cache_.snapshot(commit), is_of_model);
    if (!entry.empty() && gguf_models(cache_.present_files(commit)).empty())
      remove_all(cache_.snapshot(commit), is_projector);
  }

  /// Removes the blobs that have lost their last link, and returns the bytes freed.
  uint64_t finish() {
    std::set<fs::path> used = links_below(cache_.unfinished(""));
    bool is_busy = !used.empty();
    used.merge(links_below(cache_.snapshot("")));
    for (const fs::path& blob : entries_in(blobs_)) {
      is_busy |= is_growing(blob);
      if (used.contains(blob) || is_growing(blob)) continue;
      // A blob that no link ever named, as another program may leave one, goes with the repository's last model.
      if (unlinked_.contains(blob) || (used.empty() && !checksum_of(blob).empty())) remove_blob(blob);
    }
    if (!is_busy) cache_.tidy();
    for (const std::string& file : kept_) log::warning("{} stays, as it may be your own", file);
    return freed_;
  }

 private:
  /// Where a link points, one step only. Where there are no links, an unfinished download has a file that says so.
  /// Empty for anything else.
  fs::path target_of(const fs::path& link) const {
    if (fs::is_symlink(link)) return place_of(link.parent_path() / fs::read_symlink(link));
    const bool is_note = link.generic_string().starts_with(fs::path(cache_.unfinished("")).generic_string());
    return is_note && fs::is_regular_file(link) ? place_of(link.parent_path() / read_file(link.string())) : fs::path();
  }

  /// What the links in a folder point to.
  std::set<fs::path> links_below(const fs::path& folder) const {
    std::set<fs::path> targets;
    for (const fs::path& file : entries_below(folder)) {
      if (fs::path target = target_of(file); !target.empty()) targets.insert(std::move(target));
    }
    return targets;
  }

  void remove(const fs::path& file) {
    freed_ += remove_file(file);
    happened_ = true;
  }

  bool is_growing(const fs::path& blob) const { return is_downloading(cache_.lock(checksum_of(blob))); }

  /// Where the file system has no links, a snapshot holds the hub's files themselves. Elsewhere a file in place of a
  /// link is the user's.
  Files downloaded_copies(const std::string& commit) const {
    return links_below(cache_.snapshot(commit)).empty() ? cache_.listed_files(commit).value_or(Files()) : Files();
  }

  void remove_if_downloaded(const fs::path& file, bool is_copy) {
    if (const fs::path target = target_of(file); target.parent_path() == blobs_) {
      unlinked_.insert(target);
      remove(file);
    } else if (is_copy && target.empty()) {
      remove(file);
    } else if (!fs::is_directory(file)) {
      kept_.insert(file.generic_string());
    }
  }

  /// huggingface_hub may make a blob a link into `blobs/XX/` at the cache's root, which all repositories share.
  void remove_blob(const fs::path& blob) {
    const fs::path shared = target_of(blob);
    remove(blob);
    if (shared.parent_path().parent_path() != fs::weakly_canonical(cache_.root()) / "blobs") return;
    for (const fs::path& repository : entries_in(cache_.root())) {
      for (const fs::path& other : entries_in(repository / "blobs")) {
        if (target_of(other) == shared) return;
      }
    }
    remove(shared);
    fs::remove(shared.string() + ".refs");
  }

  Cache cache_;
  fs::path blobs_;
  std::set<fs::path> unlinked_;
  std::set<std::string> kept_;
  uint64_t freed_ = 0;
  bool happened_ = false;
};

}  // namespace

std::optional<uint64_t> remove_from_cache(const std::string& repository, const std::vector<std::string>& commits,
                                          const std::string& entry) {
  Removal removal(repository);
  for (const std::string& commit : commits) removal.remove_from(commit, entry);
  return removal.happened() ? std::optional(removal.finish()) : std::nullopt;
}

}  // namespace infer::hub
