// Keeping repacked weights on disk, so that a packed folder's second start maps them as it would a GGUF file.
#pragma once

#include "base/progress.h"
#include "cache/cache_folder.h"
#include "formats/checkpoint.h"
#include "infer/model.h"

namespace infer {

/// A model has one file there, which counts while its folder and this program are unchanged. Any processes may use the
/// cache at once, since a file appears whole and is never written to.
class RepackCache : public CacheFolder {
 public:
  static constexpr uint64_t kUsualSize = 100'000'000'000;

  explicit RepackCache(std::filesystem::path folder, uint64_t size = kUsualSize, Progress progress = {})
      : CacheFolder(std::move(folder), ".weights"), size_(size), progress_(std::move(progress)) {}

  /// As open_checkpoint(). If the cache cannot be used, the model opens without it.
  Checkpoint open(const std::string& path) const;
  /// Removes the files of models that are gone, and gives their bytes.
  uint64_t remove_orphans() const;

 private:
  void make_room(uint64_t bytes) const;

  uint64_t size_;
  Progress progress_;
};

/// As Model's constructor, with the cache unless that is null.
Model open_model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj,
                 const RepackCache* cache);

}  // namespace infer
